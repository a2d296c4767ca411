package calve.harness;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Reads request arguments. A missing node reads as empty. */
final class Json {
  private Json() {}

  static Map<String, String> strings(JsonNode object) {
    Map<String, String> map = new HashMap<>();
    object.properties().forEach(entry -> map.put(entry.getKey(), entry.getValue().asText()));
    return map;
  }

  static List<Long> longs(JsonNode array) {
    List<Long> list = new ArrayList<>();
    array.forEach(item -> list.add(item.asLong()));
    return list;
  }
}
