import static java.nio.charset.StandardCharsets.UTF_8;

import io.modelcontextprotocol.client.McpClient;
import io.modelcontextprotocol.client.McpSyncClient;
import io.modelcontextprotocol.client.transport.HttpClientSseClientTransport;
import io.modelcontextprotocol.client.transport.HttpClientStreamableHttpTransport;
import io.modelcontextprotocol.client.transport.ServerParameters;
import io.modelcontextprotocol.client.transport.StdioClientTransport;
import io.modelcontextprotocol.json.McpJsonDefaults;
import io.modelcontextprotocol.json.McpJsonMapper;
import io.modelcontextprotocol.spec.McpClientTransport;
import io.modelcontextprotocol.spec.McpSchema;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.io.UncheckedIOException;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Proxy;
import java.net.URI;
import java.net.http.HttpRequest;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import reactor.core.publisher.Mono;

/** Makes each request on stdin through the Java SDK. */
public class Witness {
    public record Request(int id, String method, Map<String, Object> params) {}

    public record Connect(String transport, List<String> command, Map<String, String> env, String url,
            Map<String, String> headers, Map<String, Object> answers) {}

    static final McpJsonMapper JSON = McpJsonDefaults.getMapper();
    static final Duration PATIENT = Duration.ofDays(1);
    static final PrintStream OUT = new PrintStream(System.out, true, UTF_8);
    static volatile McpSyncClient client;

    public static void main(String[] arguments) throws IOException {
        System.setOut(System.err);
        var lines = new BufferedReader(new InputStreamReader(System.in, UTF_8));
        for (String line; (line = lines.readLine()) != null; ) {
            var request = JSON.readValue(line, Request.class);
            new Thread(() -> answer(request)).start();
        }
        System.exit(0);
    }

    static void answer(Request request) {
        var reply = new HashMap<String, Object>(Map.of("id", request.id()));
        try {
            reply.put("result", perform(request.method(), request.params() == null ? Map.of() : request.params()));
        } catch (Throwable raised) {
            var trace = new StringWriter();
            raised.printStackTrace(new PrintWriter(trace));
            reply.put("trace", trace.toString());
            reply.put("raised", told(raised));
        }
        say(reply);
    }

    static void say(Map<String, Object> line) {
        try {
            OUT.println(new String(JSON.writeValueAsBytes(line), UTF_8));
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    static String told(Throwable raised) {
        var root = raised;
        while (root.getCause() != null) root = root.getCause();
        var own = raised.getClass().getSimpleName() + ": " + raised.getMessage();
        return root == raised ? own : told(root) + ", which caused " + own;
    }

    static Object perform(String method, Map<String, Object> params) {
        var cursor = (String) params.get("cursor");
        return switch (method) {
            case "ready" -> Map.of();
            case "connect" -> connect(JSON.convertValue(params, Connect.class));
            case "close" -> Map.of("closed", client == null || client.closeGracefully());
            case "tools/list" -> cursor == null ? client.listTools() : client.listTools(cursor);
            case "tools/call" -> client.callTool(JSON.convertValue(params, McpSchema.CallToolRequest.class));
            case "resources/list" -> cursor == null ? client.listResources() : client.listResources(cursor);
            case "resources/templates/list" ->
                cursor == null ? client.listResourceTemplates() : client.listResourceTemplates(cursor);
            case "resources/read" -> client.readResource(JSON.convertValue(params, McpSchema.ReadResourceRequest.class));
            case "prompts/list" -> cursor == null ? client.listPrompts() : client.listPrompts(cursor);
            case "prompts/get" -> client.getPrompt(JSON.convertValue(params, McpSchema.GetPromptRequest.class));
            default -> throw new IllegalArgumentException(method);
        };
    }

    static Object connect(Connect to) {
        var spec = McpClient.sync(reported(transport(to))).requestTimeout(PATIENT).initializationTimeout(PATIENT);
        var capabilities = new HashMap<String, Object>();
        to.answers().forEach((method, result) -> {
            capabilities.put(method.split("/")[0], Map.of());
            switch (method) {
                case "elicitation/create" -> spec.elicitation(asked -> JSON.convertValue(result, McpSchema.ElicitResult.class));
                case "roots/list" -> spec.roots(JSON.convertValue(result, McpSchema.ListRootsResult.class).roots());
                default -> spec.sampling(asked -> JSON.convertValue(result, McpSchema.CreateMessageResult.class));
            }
        });
        if (!capabilities.isEmpty()) spec.capabilities(JSON.convertValue(capabilities, McpSchema.ClientCapabilities.class));
        client = spec.build();
        return client.initialize();
    }

    static McpClientTransport reported(McpClientTransport transport) {
        InvocationHandler handler = (proxy, method, arguments) -> {
            if (method.getName().equals("sendMessage")) say(Map.of("sent", arguments[0]));
            if (method.getName().equals("connect")) {
                @SuppressWarnings("unchecked")
                var deliver = (Function<Mono<?>, Mono<?>>) arguments[0];
                arguments[0] = deliver.<Mono<?>>compose(messages -> messages.doOnNext(one -> say(Map.of("heard", one))));
            }
            try {
                return method.invoke(transport, arguments);
            } catch (InvocationTargetException wrapped) {
                throw wrapped.getCause();
            }
        };
        Class<?>[] kinds = {McpClientTransport.class};
        return (McpClientTransport) Proxy.newProxyInstance(Witness.class.getClassLoader(), kinds, handler);
    }

    static McpClientTransport transport(Connect to) {
        if (to.transport().equals("stdio")) {
            var words = to.command();
            var server = ServerParameters.builder(words.get(0)).args(words.subList(1, words.size())).env(to.env()).build();
            return new StdioClientTransport(server, JSON);
        }
        var url = URI.create(to.url());
        var origin = url.getScheme() + "://" + url.getRawAuthority();
        var path = (url.getRawPath().isEmpty() ? "/" : url.getRawPath()) + (url.getRawQuery() == null ? "" : "?" + url.getRawQuery());
        var request = HttpRequest.newBuilder();
        to.headers().forEach(request::header);
        return to.transport().equals("sse")
                ? HttpClientSseClientTransport.builder(origin).sseEndpoint(path).requestBuilder(request).build()
                : HttpClientStreamableHttpTransport.builder(origin).endpoint(path).requestBuilder(request).build();
    }
}
