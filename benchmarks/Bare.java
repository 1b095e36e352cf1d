import io.modelcontextprotocol.client.McpClient;
import io.modelcontextprotocol.client.transport.HttpClientStreamableHttpTransport;
import io.modelcontextprotocol.spec.McpSchema.CallToolRequest;
import java.util.Map;

/** What a person would write with the Java SDK: connect to the URL, list everything, and make two calls. */
public class Bare {
    public static void main(String[] arguments) {
        var client = McpClient.sync(HttpClientStreamableHttpTransport.builder(arguments[0]).build()).build();
        client.initialize();
        client.listTools();
        client.listResources();
        client.listResourceTemplates();
        client.listPrompts();
        client.callTool(new CallToolRequest("echo", Map.of("words", "tea"), null));
        client.callTool(new CallToolRequest("divide", Map.of("a", 1, "b", 2), null));
        client.closeGracefully();
    }
}
