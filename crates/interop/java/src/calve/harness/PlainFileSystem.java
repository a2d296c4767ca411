package calve.harness;

import java.io.File;
import java.io.IOException;
import java.nio.file.FileAlreadyExistsException;
import java.nio.file.Files;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.RawLocalFileSystem;
import org.apache.hadoop.fs.permission.FsPermission;

/** Local disk without checksum sidecars, optionally with a directory mounted as the root. */
public final class PlainFileSystem extends RawLocalFileSystem {
  static final String ROOT = "calve.root";

  @Override
  public String getScheme() {
    return "file";
  }

  @Override
  public File pathToFile(Path path) {
    return new File(getConf().get(ROOT, "/"), super.pathToFile(path).getPath());
  }

  /** Never overwrites, as on HDFS. Hadoop's local rename does, and so loses concurrent commits. */
  @Override
  public boolean rename(Path from, Path to) throws IOException {
    try {
      Files.createLink(pathToFile(to).toPath(), pathToFile(from).toPath());
    } catch (FileAlreadyExistsException e) {
      return false;
    }
    Files.delete(pathToFile(from).toPath());
    return true;
  }

  /** Hadoop would fork chmod for every file. */
  @Override
  public void setPermission(Path path, FsPermission permission) {}
}
