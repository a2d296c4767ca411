package calve.harness;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.net.InetSocketAddress;
import org.apache.iceberg.rest.RESTCatalogAdapter;
import org.apache.iceberg.rest.RESTCatalogServlet;
import org.apache.iceberg.rest.requests.UpdateTableRequestParser;
import org.eclipse.jetty.ee10.servlet.ServletContextHandler;
import org.eclipse.jetty.ee10.servlet.ServletHolder;
import org.eclipse.jetty.server.Server;

/** Commands around the REST catalog of Iceberg's own test suite. */
public final class Rest {
  private Rest() {}

  /** Serves {@code catalog} on loopback and returns the port. */
  public static int serve(JsonNode request) throws Exception {
    var servlet = new RESTCatalogServlet(new RESTCatalogAdapter(Open.catalog(request)));
    var context = new ServletContextHandler(ServletContextHandler.NO_SESSIONS);
    context.addServlet(new ServletHolder(servlet), "/*");
    Server server = new Server(new InetSocketAddress("127.0.0.1", 0));
    server.setHandler(context);
    server.start();
    return server.getURI().getPort();
  }

  /** The commit request {@code body} as Java writes it, having parsed it. */
  public static JsonNode rewriteCommit(JsonNode request) throws IOException {
    var commit = UpdateTableRequestParser.fromJson(request.required("body"));
    return Main.JSON.readTree(UpdateTableRequestParser.toJson(commit));
  }
}
