package calve.harness;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.File;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.UUID;
import org.apache.avro.file.DataFileReader;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.iceberg.AppendFiles;
import org.apache.iceberg.ContentFile;
import org.apache.iceberg.ContentFileParser;
import org.apache.iceberg.DataFile;
import org.apache.iceberg.DataFiles;
import org.apache.iceberg.ManifestContent;
import org.apache.iceberg.ManifestFile;
import org.apache.iceberg.ManifestFiles;
import org.apache.iceberg.ManifestReader;
import org.apache.iceberg.ManifestWriter;
import org.apache.iceberg.MetadataColumns;
import org.apache.iceberg.Metrics;
import org.apache.iceberg.Table;
import org.apache.iceberg.data.IcebergGenerics;
import org.apache.iceberg.expressions.Expressions;
import org.apache.iceberg.types.Conversions;
import org.apache.iceberg.types.Types;
import org.apache.iceberg.util.ByteBuffers;

/** Commands that look into manifests, and Java's own ways of merging them. */
public final class Merges {
  private Merges() {}

  /** The manifests of {@code branch}, each with its live entries and all that they inherit. */
  public static List<ObjectNode> manifests(JsonNode request) throws Exception {
    Table table = Open.table(request);
    var head = table.snapshot(request.path("branch").asText("main"));
    List<ObjectNode> manifests = new ArrayList<>();
    for (ManifestFile manifest : head.allManifests(table.io())) {
      ObjectNode json = Main.JSON.createObjectNode();
      json.put("path", manifest.path()).put("length", manifest.length());
      json.put("spec", manifest.partitionSpecId()).put("content", manifest.content().name());
      json.put("min_sequence_number", manifest.minSequenceNumber());
      json.put("rows", manifest.addedRowsCount() + manifest.existingRowsCount());
      json.putNull("partitions");
      if (manifest.partitions() != null) {
        var summaries = json.putArray("partitions");
        for (var field : manifest.partitions()) {
          summaries
              .addArray()
              .add(field.containsNull())
              .add(field.containsNaN())
              .add(hex(field.lowerBound()))
              .add(hex(field.upperBound()));
        }
      }
      json.putArray("entries").addAll(entries(table, manifest));
      manifests.add(json);
    }
    return manifests;
  }

  /** The {@code _row_id} of each row of main, by its id. */
  public static Map<Object, Object> rowIds(JsonNode request) throws IOException {
    Table table = Open.table(request);
    var schema = MetadataColumns.schemaWithRowLineage(table.schema().select("id"));
    Map<Object, Object> ids = new TreeMap<>();
    try (var rows = IcebergGenerics.read(table).project(schema).build()) {
      rows.forEach(row -> ids.put(row.getField("id"), row.getField("_row_id")));
    }
    return ids;
  }

  /** The records of the Avro file at {@code path}, read without any knowledge of Iceberg. */
  public static List<JsonNode> avro(JsonNode request) throws IOException {
    List<JsonNode> records = new ArrayList<>();
    var file = new File(request.required("path").asText());
    try (var reader = new DataFileReader<>(file, new GenericDatumReader<>())) {
      for (Object record : reader) {
        records.add(Main.JSON.readTree(record.toString()));
      }
    }
    return records;
  }

  /** Commits a merging append of nothing, which runs {@code ManifestMergeManager}. */
  public static void mergingAppend(JsonNode request) {
    Open.table(request).newAppend().commit();
  }

  /** Gives an orders table {@code count} manifests of two data files, which do not exist. */
  public static void smallManifests(JsonNode request) throws IOException {
    Table table = Open.table(request);
    AppendFiles append = table.newFastAppend();
    for (int n = 0; n < request.required("count").asInt(); n++) {
      var path = table.location() + "/metadata/" + UUID.randomUUID() + "-m0.avro";
      ManifestWriter<DataFile> writer =
          ManifestFiles.write(2, table.spec(), table.io().newOutputFile(path), null);
      try (writer) {
        writer.add(dataFile(table, 2L * n));
        writer.add(dataFile(table, 2L * n + 1));
      }
      append.appendManifest(writer.toManifestFile());
    }
    append.commit();
  }

  /** Plans a scan of main, or of its {@code region}, and returns the number of files. */
  public static int plan(JsonNode request) throws IOException {
    var scan = Open.table(request).newScan();
    if (request.has("region")) {
      scan = scan.filter(Expressions.equal("region", request.get("region").asText()));
    }
    int files = 0;
    try (var tasks = scan.planFiles()) {
      for (var unused : tasks) {
        files++;
      }
    }
    return files;
  }

  private static DataFile dataFile(Table table, long n) {
    Map<Integer, Long> counts = Map.of(1, 1000L, 2, 1000L, 3, 1000L);
    Map<Integer, ByteBuffer> lower = new HashMap<>();
    Map<Integer, ByteBuffer> upper = new HashMap<>();
    for (int column : new int[] {1, 3}) {
      lower.put(column, Conversions.toByteBuffer(Types.LongType.get(), 1000 * n));
      upper.put(column, Conversions.toByteBuffer(Types.LongType.get(), 1000 * n + 999));
    }
    String partition = "region=r" + n * 7 % 100;
    return DataFiles.builder(table.spec())
        .withPath(table.location() + "/data/" + partition + "/" + UUID.randomUUID() + ".parquet")
        .withPartitionPath(partition)
        .withFileSizeInBytes(100_000 + n)
        .withMetrics(new Metrics(1000L, counts, counts, Map.of(1, 0L), null, lower, upper))
        .build();
  }

  private static List<ObjectNode> entries(Table table, ManifestFile manifest) throws Exception {
    List<ObjectNode> entries = new ArrayList<>();
    try (ManifestReader<?> reader =
        manifest.content() == ManifestContent.DATA
            ? ManifestFiles.read(manifest, table.io(), table.specs())
            : ManifestFiles.readDeleteManifest(manifest, table.io(), table.specs())) {
      for (Object entry : (Iterable<?>) call(reader, "liveEntries")) {
        var file = (ContentFile<?>) call(entry, "file");
        var json = ContentFileParser.toJson(file, table.specs().get(file.specId()));
        entries.add(
            ((ObjectNode) Main.JSON.readTree(json))
                .put("snapshot-id", (Long) call(entry, "snapshotId"))
                .put("sequence-number", file.dataSequenceNumber())
                .put("file-sequence-number", file.fileSequenceNumber())
                .put("first-row-id", file.firstRowId()));
      }
    }
    return entries;
  }

  /** Entries are not public. */
  private static Object call(Object target, String name) throws ReflectiveOperationException {
    var method = target.getClass().getDeclaredMethod(name);
    method.setAccessible(true);
    return method.invoke(target);
  }

  private static String hex(ByteBuffer bound) {
    return bound == null ? null : HexFormat.of().formatHex(ByteBuffers.toByteArray(bound));
  }
}
