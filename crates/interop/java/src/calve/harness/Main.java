package calve.harness;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.lang.reflect.InvocationTargetException;
import java.nio.charset.StandardCharsets;
import java.util.Collections;
import java.util.Map;

/**
 * Answers one JSON request per line of stdin, until stdin closes.
 *
 * <p>{@code {"command": "Tables.read", ...}} calls the public static method {@code read(JsonNode)}
 * of the class {@code Tables} in this package, so a new command needs no registration. The answer
 * is {@code {"result": ...}} or {@code {"error": stack trace}}.
 */
public final class Main {
  static final ObjectMapper JSON = new ObjectMapper();

  private Main() {}

  public static void main(String[] args) throws IOException {
    PrintStream answers = new PrintStream(System.out, true, StandardCharsets.UTF_8);
    System.setOut(System.err); // Hadoop prints to stdout.
    var requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = requests.readLine()) != null; ) {
      answers.println(JSON.writeValueAsString(answer(JSON.readTree(line))));
    }
    Runtime.getRuntime().halt(0); // Servers started here end with their caller.
  }

  private static Map<String, Object> answer(JsonNode request) {
    String[] name = request.required("command").asText().split("\\.");
    try {
      var command = Class.forName("calve.harness." + name[0]).getMethod(name[1], JsonNode.class);
      return Collections.singletonMap("result", command.invoke(null, request));
    } catch (InvocationTargetException e) {
      return error(e.getCause());
    } catch (ReflectiveOperationException e) {
      return error(e);
    }
  }

  private static Map<String, Object> error(Throwable cause) {
    StringWriter trace = new StringWriter();
    cause.printStackTrace(new PrintWriter(trace));
    return Map.of("error", trace.toString());
  }
}
