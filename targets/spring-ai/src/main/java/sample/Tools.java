package sample;

import org.springframework.ai.tool.annotation.Tool;
import org.springframework.ai.tool.annotation.ToolParam;
import org.springframework.stereotype.Component;

/** What a client sees. An exception from a method reaches it as a tool error. */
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
            @ToolParam(description = "The first number.") double a,
            @ToolParam(description = "The second number.") double b,
            @ToolParam(description = "What to do with the two numbers.") Operation operation) {
        return calculator.calculate(a, b, operation);
    }

    @Tool(description = "Look up facts about a Chinese city, including its best-known sight.")
    public String getCityInfo(
            @ToolParam(description = "The city's name in Chinese or English, such as 北京 or Beijing.")
            String city) {
        return cityGuide.describe(city);
    }
}
