package calve.harness;

import static org.apache.iceberg.types.Types.NestedField.optional;
import static org.apache.iceberg.types.Types.NestedField.required;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import org.apache.iceberg.DataFile;
import org.apache.iceberg.DeleteFile;
import org.apache.iceberg.FileFormat;
import org.apache.iceberg.FileScanTask;
import org.apache.iceberg.PartitionKey;
import org.apache.iceberg.Schema;
import org.apache.iceberg.Table;
import org.apache.iceberg.data.GenericFileWriterFactory;
import org.apache.iceberg.data.GenericRecord;
import org.apache.iceberg.data.IcebergGenerics;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.data.parquet.GenericParquetReaders;
import org.apache.iceberg.io.CloseableIterable;
import org.apache.iceberg.io.OutputFileFactory;
import org.apache.iceberg.parquet.Parquet;
import org.apache.iceberg.types.Types;

/** The rows and files of the test table. A row follows from its id. */
final class Orders {
  static final Schema SCHEMA =
      new Schema(
          required(1, "id", Types.LongType.get()),
          optional(2, "region", Types.StringType.get()),
          optional(3, "cents", Types.LongType.get()));
  private static final Schema ID = SCHEMA.select("id");
  // Partition folders escape the space and the colon, and keep the escapes in their names.
  private static final List<String> REGIONS = List.of("eu", "us", "asia: south");

  private Orders() {}

  static List<DataFile> writeData(Table table, Collection<Long> ids) throws IOException {
    var factory = new GenericFileWriterFactory.Builder(table).build();
    List<DataFile> files = new ArrayList<>();
    for (var partition : partitions(table, ids).entrySet()) {
      PartitionKey key = table.spec().isUnpartitioned() ? null : partition.getKey();
      var names = names(table, FileFormat.PARQUET);
      var file = key == null ? names.newOutputFile() : names.newOutputFile(key);
      var writer = factory.newDataWriter(file, table.spec(), key);
      try (writer) {
        writer.write(partition.getValue());
      }
      files.add(writer.toDataFile());
    }
    return files;
  }

  static List<DeleteFile> writeEqualityDeletes(Table table, List<Long> ids) throws IOException {
    var factory =
        new GenericFileWriterFactory.Builder(table)
            .equalityFieldIds(new int[] {1})
            .equalityDeleteRowSchema(ID)
            .build();
    List<DeleteFile> files = new ArrayList<>();
    for (var partition : partitions(table, ids).entrySet()) {
      PartitionKey key = table.spec().isUnpartitioned() ? null : partition.getKey();
      var names = names(table, FileFormat.PARQUET);
      var file = key == null ? names.newOutputFile() : names.newOutputFile(key);
      var writer = factory.newEqualityDeleteWriter(file, table.spec(), key);
      try (writer) {
        for (Record row : partition.getValue()) {
          writer.write(GenericRecord.create(ID).copy("id", row.getField("id")));
        }
      }
      files.add(writer.toDeleteFile());
    }
    return files;
  }

  static OutputFileFactory names(Table table, FileFormat format) {
    return OutputFileFactory.builderFor(table, 0, 0).format(format).build();
  }

  /** The ids that a reader of the snapshot sees, sorted. */
  static List<Long> visibleIds(Table table, long snapshot) throws IOException {
    var rows = IcebergGenerics.read(table).useSnapshot(snapshot).select("id").build();
    List<Long> ids = collect(rows, row -> (Long) row.getField("id"));
    ids.sort(null);
    return ids;
  }

  /** The ids in a data file by position, deleted rows included. */
  static List<Long> storedIds(Table table, DataFile file) throws IOException {
    CloseableIterable<Record> rows =
        Parquet.read(table.io().newInputFile(file))
            .project(ID)
            .createReaderFunc(type -> GenericParquetReaders.buildReader(ID, type))
            .build();
    return collect(rows, row -> (Long) row.getField("id"));
  }

  static List<FileScanTask> tasks(Table table, long snapshot) throws IOException {
    return collect(table.newScan().useSnapshot(snapshot).planFiles(), task -> task);
  }

  private static <T, R> List<R> collect(CloseableIterable<T> items, Function<T, R> pick)
      throws IOException {
    List<R> picked = new ArrayList<>();
    try (items) {
      items.forEach(item -> picked.add(pick.apply(item)));
    }
    return picked;
  }

  private static Map<PartitionKey, List<Record>> partitions(Table table, Collection<Long> ids) {
    Map<PartitionKey, List<Record>> partitions = new LinkedHashMap<>();
    for (long id : ids) {
      Record row = GenericRecord.create(table.schema());
      row.setField("id", id);
      row.setField("region", REGIONS.get((int) (id % REGIONS.size())));
      row.setField("cents", 499 + id * 7919 % 20000);
      PartitionKey key = new PartitionKey(table.spec(), table.schema());
      key.partition(row);
      partitions.computeIfAbsent(key, unused -> new ArrayList<>()).add(row);
    }
    return partitions;
  }
}
