package sample.broken;

import java.util.List;
import org.springframework.ai.tool.ToolCallbackProvider;
import org.springframework.ai.tool.annotation.Tool;
import org.springframework.ai.tool.method.MethodToolCallbackProvider;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.annotation.Profile;

/** Broken at layer 3: MCP allows a dot in a tool's name, but OpenAI refuses it. */
@Configuration(proxyBeanMethods = false)
@Profile("dotted-name")
class DottedName {

    @Tool(name = "cities.list", description = "List the cities that getCityInfo knows.")
    public List<String> listCities() {
        return List.of("杭州", "北京", "上海");
    }

    @Bean
    ToolCallbackProvider dottedToolProvider() {
        return MethodToolCallbackProvider.builder().toolObjects(this).build();
    }
}
