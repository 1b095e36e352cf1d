package sample;

import org.springframework.ai.tool.annotation.Tool;
import org.springframework.ai.tool.annotation.ToolParam;
import org.springframework.stereotype.Component;
import org.springframework.util.Assert;

/**
 * What a client sees. An exception from a method reaches it as a tool error.
 * Spring AI 1.1 does not check arguments against the schema, so a missing one arrives as null.
 */
@Component
public class Tools {

    private final Calculator calculator;
    private final CityGuide cityGuide;

    Tools(Calculator calculator, CityGuide cityGuide) {
        this.calculator = calculator;
        this.cityGuide = cityGuide;
    }

    @Tool(description = "Add, subtract, multiply or divide two numbers.")
    public double calculate(
            @ToolParam(description = "The first number.") Double a,
            @ToolParam(description = "The second number.") Double b,
            @ToolParam(description = "What to do with the two numbers.") Operation operation) {
        Assert.isTrue(a != null && b != null && operation != null, "a, b and operation are required.");
        return calculator.calculate(a, b, operation);
    }

    @Tool(description = "Look up facts about a Chinese city, including its best-known sight.")
    public String getCityInfo(
            @ToolParam(description = "The city's name in Chinese or English, such as 北京 or Beijing.")
            String city) {
        Assert.notNull(city, "city is required.");
        return cityGuide.describe(city);
    }
}
