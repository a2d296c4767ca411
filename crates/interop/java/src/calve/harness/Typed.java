package calve.harness;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.UUID;
import org.apache.iceberg.PartitionKey;
import org.apache.iceberg.PartitionSpecParser;
import org.apache.iceberg.Schema;
import org.apache.iceberg.SchemaParser;
import org.apache.iceberg.SingleValueParser;
import org.apache.iceberg.Table;
import org.apache.iceberg.data.GenericFileWriterFactory;
import org.apache.iceberg.data.GenericRecord;
import org.apache.iceberg.data.IcebergGenerics;
import org.apache.iceberg.data.InternalRecordWrapper;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.encryption.EncryptedFiles;
import org.apache.iceberg.expressions.Expression;
import org.apache.iceberg.expressions.Expressions;
import org.apache.iceberg.types.Type;
import org.apache.iceberg.types.Types;
import org.apache.iceberg.util.ByteBuffers;
import org.apache.iceberg.util.DateTimeUtil;

/** Commands for tables of any columns beside {@code id}. Values are in the specification's JSON. */
public final class Typed {
  private Typed() {}

  /** Creates a table from the JSON of its {@code schema} and its {@code spec}. */
  public static void create(JsonNode request) {
    Schema schema = SchemaParser.fromJson(request.required("schema"));
    var spec = PartitionSpecParser.fromJson(schema, request.required("spec"));
    Open.create(request, schema, spec, Json.strings(request.path("properties")));
  }

  /** Appends one {@code row}, in a manifest of its own. */
  public static void append(JsonNode request) throws IOException {
    Table table = Open.table(request);
    Record row = GenericRecord.create(table.schema());
    for (var column : request.required("row").properties()) {
      row.setField(column.getKey(), generic(table.schema().findType(column.getKey()), column.getValue()));
    }
    PartitionKey key = new PartitionKey(table.spec(), table.schema());
    key.partition(new InternalRecordWrapper(table.schema().asStruct()).wrap(row));
    var file = table.io().newOutputFile(table.location() + "/data/" + UUID.randomUUID() + ".parquet");
    var factory = new GenericFileWriterFactory.Builder(table).build();
    var writer = factory.newDataWriter(EncryptedFiles.plainAsEncryptedOutput(file), table.spec(), key);
    try (writer) {
      writer.write(row);
    }
    table.newFastAppend().appendFile(writer.toDataFile()).commit();
  }

  /** Promotes {@code column} to {@code type}. */
  public static void promote(JsonNode request) {
    var type = Types.fromPrimitiveString(request.required("type").asText());
    Open.table(request).updateSchema().updateColumn(request.required("column").asText(), type).commit();
  }

  /** The sorted ids of the rows whose {@code column} is {@code value}. */
  public static List<Long> where(JsonNode request) throws IOException {
    Table table = Open.table(request);
    String column = request.required("column").asText();
    Expression filter = is(column, table.schema().findType(column), request.required("value"));
    List<Long> ids = new ArrayList<>();
    try (var rows = IcebergGenerics.read(table).where(filter).select("id", column).build()) {
      rows.forEach(row -> ids.add((Long) row.getField("id")));
    }
    ids.sort(null);
    return ids;
  }

  private static Expression is(String column, Type type, JsonNode value) {
    if (value.isNull()) {
      return Expressions.isNull(column);
    } else if (value.asText().equals("NaN")) {
      return Expressions.isNaN(column);
    }
    // A long would be taken for microseconds.
    boolean nanos = type.typeId() == Type.TypeID.TIMESTAMP_NANO;
    return Expressions.equal(column, nanos ? value.asText() : SingleValueParser.fromJson(type, value));
  }

  private static Object generic(Type type, JsonNode json) {
    if (json.isNull()) {
      return null;
    } else if (json.asText().equals("NaN")) {
      return type.typeId() == Type.TypeID.FLOAT ? (Object) Float.NaN : (Object) Double.NaN;
    }
    Object value = SingleValueParser.fromJson(type, json);
    boolean zoned = type.toString().contains("tz");
    return switch (type.typeId()) {
      case DATE -> DateTimeUtil.dateFromDays((Integer) value);
      case TIME -> DateTimeUtil.timeFromMicros((Long) value);
      case TIMESTAMP ->
          zoned
              ? DateTimeUtil.timestamptzFromMicros((Long) value)
              : DateTimeUtil.timestampFromMicros((Long) value);
      case TIMESTAMP_NANO ->
          zoned
              ? DateTimeUtil.timestamptzFromNanos((Long) value)
              : DateTimeUtil.timestampFromNanos((Long) value);
      case FIXED -> ByteBuffers.toByteArray((ByteBuffer) value);
      default -> value;
    };
  }
}
