package sample;

import io.quarkiverse.mcp.server.Tool;
import io.quarkiverse.mcp.server.ToolArg;
import io.quarkiverse.mcp.server.ToolCallException;

public class Tools {

    @Tool(description = "Divide one whole number by another, and drop the remainder.",
            annotations = @Tool.Annotations(title = "Divide", readOnlyHint = true, destructiveHint = false, openWorldHint = false))
    String divide(@ToolArg(description = "The dividend.") long a, @ToolArg(description = "The divisor.") long b) {
        if (b == 0) {
            throw new ToolCallException("Cannot divide by zero.");
        }
        return String.valueOf(a / b);
    }

    @Tool(description = "Greet someone by name.",
            annotations = @Tool.Annotations(title = "Greet", readOnlyHint = true, destructiveHint = false, openWorldHint = false))
    String greet(@ToolArg(description = "The name to greet.") String name) {
        return "你好, " + name;
    }
}
