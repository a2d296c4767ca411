package calve.harness;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;
import org.apache.iceberg.BaseTable;
import org.apache.iceberg.ContentFile;
import org.apache.iceberg.ExpireSnapshots;
import org.apache.iceberg.ManifestContent;
import org.apache.iceberg.ManifestFile;
import org.apache.iceberg.ManifestFiles;
import org.apache.iceberg.ManifestReader;
import org.apache.iceberg.PartitionSpec;
import org.apache.iceberg.ReachableFileUtil;
import org.apache.iceberg.Snapshot;
import org.apache.iceberg.Table;
import org.apache.iceberg.TableMetadata;
import org.apache.iceberg.TableMetadataParser;

/** Commands that create, read and expire a whole table. */
public final class Tables {
  private Tables() {}

  /** Creates an empty orders table with {@code properties}, by region if {@code partitioned}. */
  public static void create(JsonNode request) {
    PartitionSpec spec =
        request.path("partitioned").asBoolean()
            ? PartitionSpec.builderFor(Orders.SCHEMA).identity("region").build()
            : PartitionSpec.unpartitioned();
    Open.create(request, Orders.SCHEMA, spec, Json.strings(request.path("properties")));
  }

  /** Adds the table to its catalog, at {@code metadata_file}. */
  public static void register(JsonNode request) {
    JsonNode where = request.required("table");
    String file = request.required("metadata_file").asText();
    Open.catalog(where).registerTable(Open.identifier(where), file);
  }

  /** The current metadata as Java understands it, and its {@code metadata-file}. */
  public static JsonNode metadata(JsonNode request) throws IOException {
    TableMetadata current = ((BaseTable) Open.table(request)).operations().current();
    var json = Main.JSON.readTree(TableMetadataParser.toJson(current));
    return json.withObject("").put("metadata-file", current.metadataFileLocation());
  }

  /** The sorted row ids of every snapshot, by snapshot id. */
  public static Map<Long, Object> read(JsonNode request) throws IOException {
    Table table = Open.table(request);
    Map<Long, Object> rows = new LinkedHashMap<>();
    for (Snapshot snapshot : table.snapshots()) {
      long id = snapshot.snapshotId();
      if (!request.has("snapshots") || Json.longs(request.get("snapshots")).contains(id)) {
        rows.put(id, Orders.visibleIds(table, id));
      }
    }
    return rows;
  }

  /** Every file that a snapshot or a statistics entry reaches. */
  public static Set<String> reachable(JsonNode request) throws IOException {
    Table table = Open.table(request);
    Set<String> paths = new TreeSet<>(ReachableFileUtil.statisticsFilesLocations(table));
    for (Snapshot snapshot : table.snapshots()) {
      paths.add(snapshot.manifestListLocation());
      for (ManifestFile manifest : snapshot.allManifests(table.io())) {
        if (paths.add(manifest.path())) {
          try (ManifestReader<? extends ContentFile<?>> files =
              manifest.content() == ManifestContent.DATA
                  ? ManifestFiles.read(manifest, table.io(), table.specs())
                  : ManifestFiles.readDeleteManifest(manifest, table.io(), table.specs())) {
            files.forEach(file -> paths.add(file.location()));
          }
        }
      }
    }
    return paths;
  }

  /** Expires with the reachable cleanup, whatever the shape of the history. */
  public static void expire(JsonNode request) throws ReflectiveOperationException {
    ExpireSnapshots expire = Open.table(request).expireSnapshots();
    var strategy = expire.getClass().getDeclaredMethod("withIncrementalCleanup", boolean.class);
    strategy.setAccessible(true);
    strategy.invoke(expire, false);
    if (request.hasNonNull("older_than_ms")) {
      expire.expireOlderThan(request.get("older_than_ms").asLong());
    }
    if (request.hasNonNull("retain_last")) {
      expire.retainLast(request.get("retain_last").asInt());
    }
    Json.longs(request.path("snapshot_ids")).forEach(expire::expireSnapshotId);
    expire.cleanExpiredMetadata(request.path("clean_expired_metadata").asBoolean());
    expire.cleanupLevel(
        switch (request.path("cleanup").asText("all")) {
          case "none" -> ExpireSnapshots.CleanupLevel.NONE;
          case "metadata" -> ExpireSnapshots.CleanupLevel.METADATA_ONLY;
          default -> ExpireSnapshots.CleanupLevel.ALL;
        });
    expire.commit();
  }
}
