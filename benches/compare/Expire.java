import com.fasterxml.jackson.core.type.TypeReference;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.RawLocalFileSystem;
import org.apache.iceberg.BaseTable;
import org.apache.iceberg.CatalogUtil;
import org.apache.iceberg.ExpireSnapshots;
import org.apache.iceberg.StaticTableOperations;
import org.apache.iceberg.Table;
import org.apache.iceberg.TableMetadata;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.io.FileIO;
import org.apache.iceberg.jdbc.JdbcCatalog;
import org.apache.iceberg.util.ThreadPools;

/**
 * Expiry by Iceberg's Java library. With a request as its argument, it expires and ends. Without,
 * it plans one request for each line of stdin, and answers with the time that each took.
 */
public final class Expire {
  private static final ObjectMapper JSON = new ObjectMapper();

  private Expire() {}

  public static void main(String[] args) throws Exception {
    if (args.length > 0) {
      JsonNode request = JSON.readTree(args[0]);
      expiry(load(open(request), request), request).commit();
      Runtime.getRuntime().halt(0);
    }
    var requests = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = requests.readLine()) != null; ) {
      System.out.println(JSON.writeValueAsString(plan(JSON.readTree(line))));
    }
  }

  /** Loads the table and finds the garbage. Nothing is written or deleted, as in calve's preview. */
  private static Map<String, Double> plan(JsonNode request) throws Exception {
    Queue<String> garbage = new ConcurrentLinkedQueue<>();
    try (JdbcCatalog catalog = open(request)) {
      System.gc();
      Duration cpuBefore = cpu();
      long start = System.nanoTime();
      BaseTable table = load(catalog, request);
      var inMemory = new InMemory(table.operations().current(), table.io());
      expiry(new BaseTable(inMemory, table.name()), request).deleteWith(garbage::add).commit();
      double wall = (System.nanoTime() - start) / 1e9;
      double cpu = cpu().minus(cpuBefore).toNanos() / 1e9;
      Files.write(Path.of(request.required("garbage").asText()), garbage);
      return Map.of("wall", wall, "cpu", cpu);
    }
  }

  private static ExpireSnapshots expiry(Table table, JsonNode request) throws Exception {
    ExpireSnapshots expire = table.expireSnapshots();
    var strategy = expire.getClass().getDeclaredMethod("withIncrementalCleanup", boolean.class);
    strategy.setAccessible(true);
    strategy.invoke(expire, request.required("incremental").asBoolean());
    return expire
        .retainLast(request.required("retain_last").asInt())
        .planWith(ThreadPools.getWorkerPool());
  }

  private static JdbcCatalog open(JsonNode request) {
    // Without Hadoop's checksum files, which would double the calls to the disk.
    Configuration hadoop = new Configuration(false);
    hadoop.set("fs.file.impl", RawLocalFileSystem.class.getName());
    Map<String, String> properties =
        JSON.convertValue(request.required("catalog"), new TypeReference<>() {});
    String name = request.required("catalog_name").asText();
    return (JdbcCatalog) CatalogUtil.buildIcebergCatalog(name, properties, hadoop);
  }

  private static BaseTable load(JdbcCatalog catalog, JsonNode request) {
    return (BaseTable) catalog.loadTable(TableIdentifier.parse(request.required("table").asText()));
  }

  private static Duration cpu() {
    return ProcessHandle.current().info().totalCpuDuration().orElseThrow();
  }

  private static final class InMemory extends StaticTableOperations {
    private TableMetadata current;

    InMemory(TableMetadata current, FileIO io) {
      super(current, io, null);
      this.current = current;
    }

    @Override
    public TableMetadata current() {
      return current;
    }

    @Override
    public void commit(TableMetadata base, TableMetadata next) {
      current = next;
    }
  }
}
