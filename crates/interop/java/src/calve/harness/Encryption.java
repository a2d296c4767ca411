package calve.harness;

import java.util.HashMap;
import java.util.Map;
import org.apache.iceberg.BaseTable;
import org.apache.iceberg.Table;
import org.apache.iceberg.TableMetadata;
import org.apache.iceberg.TableOperations;
import org.apache.iceberg.encryption.EncryptingFileIO;
import org.apache.iceberg.encryption.EncryptionManager;
import org.apache.iceberg.encryption.EncryptionUtil;
import org.apache.iceberg.encryption.KeyManagementClient;
import org.apache.iceberg.io.FileIO;
import org.apache.iceberg.io.LocationProvider;

/** Gives any table Java's standard encryption, which only its Hive catalog wires up by itself. */
record Encryption(TableOperations plain, EncryptionManager encryption) implements TableOperations {
  private static final Map<Map<String, String>, KeyManagementClient> CLIENTS = new HashMap<>();

  static Table wrap(BaseTable table, Map<String, String> kms) {
    TableMetadata metadata = table.operations().current();
    EncryptionManager manager =
        EncryptionUtil.createEncryptionManager(
            metadata.encryptionKeys(),
            metadata.properties(),
            CLIENTS.computeIfAbsent(kms, EncryptionUtil::createKmsClient));
    return new BaseTable(new Encryption(table.operations(), manager), table.name());
  }

  @Override
  public FileIO io() {
    return EncryptingFileIO.combine(plain.io(), encryption);
  }

  @Override
  public TableMetadata current() {
    return plain.current();
  }

  @Override
  public TableMetadata refresh() {
    return plain.refresh();
  }

  @Override
  public void commit(TableMetadata base, TableMetadata metadata) {
    plain.commit(base, metadata);
  }

  @Override
  public String metadataFileLocation(String fileName) {
    return plain.metadataFileLocation(fileName);
  }

  @Override
  public LocationProvider locationProvider() {
    return plain.locationProvider();
  }
}
