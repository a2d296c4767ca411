package calve.harness;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.File;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hdfs.MiniDFSCluster;

/** Commands that run a one-node HDFS cluster and look into it. */
public final class Hdfs {
  private Hdfs() {}

  /** Starts a cluster on loopback that keeps its blocks in {@code directory}; returns its port. */
  public static int serve(JsonNode request) throws IOException {
    Configuration configuration = new Configuration();
    configuration.setInt("dfs.replication", 1);
    configuration.setInt("dfs.ls.limit", 7); // So that listings have several pages.
    configuration.setBoolean("dfs.permissions.enabled", false);
    File directory = new File(request.required("directory").asText());
    MiniDFSCluster cluster = new MiniDFSCluster.Builder(configuration, directory).build();
    cluster.waitActive();
    return cluster.getNameNodePort();
  }

  /** The paths of the files below {@code location}, without scheme and authority. */
  public static List<String> list(JsonNode request) throws IOException {
    Path root = location(request);
    List<String> paths = new ArrayList<>();
    for (var files = system(root).listFiles(root, true); files.hasNext(); ) {
      paths.add(files.next().getPath().toUri().getPath());
    }
    return paths;
  }

  /** Writes the bytes {@code base64} to the file at {@code location}. */
  public static void put(JsonNode request) throws IOException {
    Path path = location(request);
    try (var out = system(path).create(path)) {
      out.write(request.required("base64").binaryValue());
    }
  }

  private static Path location(JsonNode request) {
    return new Path(request.required("location").asText());
  }

  private static FileSystem system(Path path) throws IOException {
    return path.getFileSystem(Open.HADOOP);
  }
}
