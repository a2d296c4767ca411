package calve.harness;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.UUID;
import org.apache.iceberg.AppendFiles;
import org.apache.iceberg.DataFile;
import org.apache.iceberg.DataFiles;
import org.apache.iceberg.DeleteFile;
import org.apache.iceberg.FileContent;
import org.apache.iceberg.FileFormat;
import org.apache.iceberg.FileScanTask;
import org.apache.iceberg.ManifestFiles;
import org.apache.iceberg.OverwriteFiles;
import org.apache.iceberg.RewriteFiles;
import org.apache.iceberg.RowDelta;
import org.apache.iceberg.Snapshot;
import org.apache.iceberg.SnapshotUpdate;
import org.apache.iceberg.Table;
import org.apache.iceberg.TableUtil;
import org.apache.iceberg.data.BaseDeleteLoader;
import org.apache.iceberg.data.GenericFileWriterFactory;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.deletes.BaseDVFileWriter;
import org.apache.iceberg.deletes.PositionDelete;
import org.apache.iceberg.mapping.MappingUtil;
import org.apache.iceberg.mapping.NameMappingParser;
import org.apache.iceberg.util.DeleteFileSet;

/**
 * Commands that commit one snapshot to {@code branch} (main by default) and return its id, or null
 * if there was nothing to do. {@code ids} names rows and {@code summary} adds summary entries.
 */
public final class Writes {
  private Writes() {}

  /** Appends rows, without merging manifests if {@code fast}, and to no branch if {@code stage}. */
  public static Long append(JsonNode request) throws IOException {
    Table table = Open.table(request);
    AppendFiles append = request.path("fast").asBoolean() ? table.newFastAppend() : table.newAppend();
    Orders.writeData(table, ids(request)).forEach(append::appendFile);
    if (request.path("stage").asBoolean()) {
      append.stageOnly();
    }
    return commit(table, append, request);
  }

  /** Appends the one-byte files 0 to {@code files} - 1, spread over this many {@code manifests}. */
  public static Long appendNames(JsonNode request) throws IOException {
    Table table = Open.table(request);
    AppendFiles append = table.newFastAppend();
    int files = request.required("files").asInt();
    int manifests = request.required("manifests").asInt();
    for (int first = 0; first < manifests; first++) {
      String path = table.location() + "/metadata/" + UUID.randomUUID() + "-m0.avro";
      var writer = ManifestFiles.write(2, table.spec(), table.io().newOutputFile(path), null);
      try (writer) {
        for (int number = first; number < files; number += manifests) {
          writer.add(namedFile(table, number));
        }
      }
      append.appendManifest(writer.toManifestFile());
    }
    return commit(table, append, request);
  }

  /** Removes every entry of the file 0 of {@link #appendNames}. */
  public static Long deleteName(JsonNode request) throws IOException {
    Table table = Open.table(request);
    return commit(table, table.newDelete().deleteFile(namedFile(table, 0)), request);
  }

  private static DataFile namedFile(Table table, int number) throws IOException {
    String path = table.location() + "/data/" + number + ".parquet";
    try (var out = table.io().newOutputFile(path).createOrOverwrite()) {
      out.write(0);
    }
    return DataFiles.builder(table.spec())
        .withPath(path)
        .withFileSizeInBytes(1)
        .withRecordCount(1)
        .build();
  }

  /** Deletes rows by rewriting the files that hold them. */
  public static Long overwrite(JsonNode request) throws IOException {
    Table table = Open.table(request);
    long head = head(table, request);
    OverwriteFiles overwrite = table.newOverwrite().validateFromSnapshot(head);
    Set<Long> survivors = new TreeSet<>();
    for (FileScanTask task : Orders.tasks(table, head)) {
      List<Long> stored = Orders.storedIds(table, task.file());
      if (!Collections.disjoint(stored, ids(request))) {
        overwrite.deleteFile(task.file());
        survivors.addAll(stored);
      }
    }
    survivors.removeAll(ids(request));
    survivors.retainAll(Orders.visibleIds(table, head));
    Orders.writeData(table, survivors).forEach(overwrite::addFile);
    return commit(table, overwrite, request);
  }

  /** Rewrites all rows into one file per partition and drops the delete files. */
  public static Long compact(JsonNode request) throws IOException {
    Table table = Open.table(request);
    long head = head(table, request);
    List<FileScanTask> tasks = Orders.tasks(table, head);
    if (tasks.isEmpty()) {
      return null;
    }
    RewriteFiles rewrite = table.newRewrite().validateFromSnapshot(head);
    DeleteFileSet deletes = DeleteFileSet.create();
    for (FileScanTask task : tasks) {
      rewrite.deleteFile(task.file());
      deletes.addAll(task.deletes());
    }
    deletes.forEach(rewrite::deleteFile);
    Orders.writeData(table, Orders.visibleIds(table, head)).forEach(rewrite::addFile);
    return commit(table, rewrite, request);
  }

  /**
   * Deletes rows by position: with one Puffin file of vectors in v3, and in v2 with a delete file
   * for each data file, or for each partition if {@code by_partition}. The writer last saw the
   * snapshot {@code planned_at}, or else the head.
   */
  public static Long deletePositions(JsonNode request) throws IOException {
    Table table = Open.table(request);
    long head = request.path("planned_at").asLong(head(table, request));
    Map<FileScanTask, List<Long>> positions = new HashMap<>();
    for (FileScanTask task : Orders.tasks(table, head)) {
      List<Long> stored = Orders.storedIds(table, task.file());
      for (int position = 0; position < stored.size(); position++) {
        if (ids(request).contains(stored.get(position))) {
          positions.computeIfAbsent(task, unused -> new ArrayList<>()).add((long) position);
        }
      }
    }
    if (positions.isEmpty()) {
      return null;
    }
    RowDelta delta = table.newRowDelta().validateFromSnapshot(head);
    delta.validateDataFilesExist(positions.keySet().stream().map(it -> it.file().location()).toList());
    if (TableUtil.formatVersion(table) >= 3) {
      writeVectors(table, positions, delta);
    } else {
      writePositionFiles(table, positions, request.path("by_partition").asBoolean(), delta);
    }
    return commit(table, delta, request);
  }

  /** Deletes rows with equality delete files. */
  public static Long deleteEqual(JsonNode request) throws IOException {
    Table table = Open.table(request);
    RowDelta delta = table.newRowDelta();
    Orders.writeEqualityDeletes(table, ids(request)).forEach(delta::addDeletes);
    return commit(table, delta, request);
  }

  /** Adds back one data file of {@code snapshot} that the branch does not hold. */
  public static Long addBack(JsonNode request) throws IOException {
    Table table = Open.table(request);
    Set<String> held = new TreeSet<>();
    Orders.tasks(table, head(table, request)).forEach(task -> held.add(task.file().location()));
    for (FileScanTask task : Orders.tasks(table, request.required("snapshot").asLong())) {
      DataFile file = task.file();
      if (!held.contains(file.location())) {
        return commit(table, table.newAppend().appendFile(file), request);
      }
    }
    return null;
  }

  /** Adds a data file of {@code snapshot} once more, as a writer does that repeats a commit. */
  public static Long addAgain(JsonNode request) throws IOException {
    Table table = Open.table(request);
    DataFile file = Orders.tasks(table, request.required("snapshot").asLong()).get(0).file();
    return commit(table, table.newFastAppend().appendFile(file), request);
  }

  /** Adds a data file of the table that {@code source} describes, as {@code add_files} does. */
  public static Long borrow(JsonNode request) throws IOException {
    Table table = Open.table(request);
    Table source = Open.table(request.required("source"));
    DataFile file = Orders.tasks(source, source.currentSnapshot().snapshotId()).get(0).file();
    String mapping = NameMappingParser.toJson(MappingUtil.create(table.schema()));
    table.updateProperties().set("schema.name-mapping.default", mapping).commit();
    return commit(table, table.newFastAppend().appendFile(file), request);
  }

  /** Rewrites main's data manifests into one per partition spec. */
  public static Long rewriteManifests(JsonNode request) {
    Table table = Open.table(request);
    table.rewriteManifests().clusterBy(file -> 0).commit();
    return table.currentSnapshot().snapshotId();
  }

  static void writeVectors(
      Table table, Map<FileScanTask, List<Long>> positions, RowDelta delta) throws IOException {
    Map<String, List<DeleteFile>> previous = new HashMap<>();
    for (FileScanTask task : positions.keySet()) {
      previous.put(
          task.file().location(),
          task.deletes().stream().filter(it -> it.content() == FileContent.POSITION_DELETES).toList());
    }
    var loader = new BaseDeleteLoader(table.io()::newInputFile);
    var writer =
        new BaseDVFileWriter(
            Orders.names(table, FileFormat.PUFFIN),
            path ->
                previous.get(path).isEmpty()
                    ? null
                    : loader.loadPositionDeletes(previous.get(path), path));
    try (writer) {
      for (var entry : positions.entrySet()) {
        FileScanTask task = entry.getKey();
        for (long position : entry.getValue()) {
          writer.delete(task.file().location(), position, task.spec(), task.partition());
        }
      }
    }
    writer.result().deleteFiles().forEach(delta::addDeletes);
    writer.result().rewrittenDeleteFiles().forEach(delta::removeDeletes);
  }

  static void writePositionFiles(
      Table table, Map<FileScanTask, List<Long>> positions, boolean byPartition, RowDelta delta)
      throws IOException {
    var factory = new GenericFileWriterFactory.Builder(table).build();
    Map<String, Map<String, FileScanTask>> scopes = new TreeMap<>();
    for (FileScanTask task : positions.keySet()) {
      String path = task.file().location();
      String scope = byPartition ? Rows.partition(task) : path;
      scopes.computeIfAbsent(scope, unused -> new TreeMap<>()).put(path, task);
    }
    for (var scope : scopes.values()) {
      FileScanTask first = scope.values().iterator().next();
      var names = Orders.names(table, FileFormat.PARQUET);
      var file =
          first.spec().isUnpartitioned()
              ? names.newOutputFile()
              : names.newOutputFile(first.spec(), first.partition());
      var writer = factory.newPositionDeleteWriter(file, first.spec(), first.partition());
      try (writer) {
        for (FileScanTask task : scope.values()) {
          for (long position : positions.get(task)) {
            writer.write(PositionDelete.<Record>create().set(task.file().location(), position));
          }
        }
      }
      delta.addDeletes(writer.toDeleteFile());
    }
  }

  private static Long commit(Table table, SnapshotUpdate<?> update, JsonNode request) {
    Json.strings(request.path("summary")).forEach(update::set);
    update.toBranch(branch(request));
    update.commit();
    Snapshot newest = null;
    for (Snapshot snapshot : table.snapshots()) {
      newest = snapshot;
    }
    return request.path("stage").asBoolean() ? newest.snapshotId() : head(table, request);
  }

  private static long head(Table table, JsonNode request) {
    return table.snapshot(branch(request)).snapshotId();
  }

  private static String branch(JsonNode request) {
    return request.path("branch").asText("main");
  }

  private static List<Long> ids(JsonNode request) {
    return Json.longs(request.required("ids"));
  }
}
