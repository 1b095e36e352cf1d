package sample;

import org.springframework.ai.tool.ToolCallbackProvider;
import org.springframework.ai.tool.method.MethodToolCallbackProvider;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.annotation.Bean;

@SpringBootApplication
public class SampleApplication {

    public static void main(String[] args) {
        SpringApplication.run(SampleApplication.class, args);
    }

    /** Spring AI offers {@code @Tool} methods only through a bean like this one. */
    @Bean
    ToolCallbackProvider toolProvider(Tools tools) {
        return MethodToolCallbackProvider.builder().toolObjects(tools).build();
    }
}
