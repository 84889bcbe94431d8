import com.fasterxml.jackson.annotation.JsonIgnoreProperties;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.CountDownLatch;
import org.apache.datasketches.frequencies.ErrorType;
import org.apache.datasketches.frequencies.ItemsSketch;
import org.apache.datasketches.hll.HllSketch;
import org.apache.datasketches.hll.TgtHllType;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;

/**
 * Kafka Streams with datasketches-java, on one stream thread. The sketches stay in memory: there
 * is no state store. It reads the topic twice, and times the second pass.
 */
public final class Streams {
  private static final ObjectMapper JSON = new ObjectMapper();

  @JsonIgnoreProperties(ignoreUnknown = true)
  public static class Narrow {
    public String ip, user;
  }

  public static class Wide extends Narrow {
    public String path, device, region;
    public long bytes;
  }

  private final ItemsSketch<String> clients = new ItemsSketch<>(1 << 12);
  private final ItemsSketch<String> paths = new ItemsSketch<>(1 << 12);
  private final ItemsSketch<String> bandwidth = new ItemsSketch<>(1 << 12);
  private final HllSketch users = new HllSketch(14, TgtHllType.HLL_8);
  private final HllSketch devices = new HllSketch(14, TgtHllType.HLL_8);
  private final Map<String, HllSketch> regions = new HashMap<>();
  private final CountDownLatch done = new CountDownLatch(1);
  private final ObjectReader reader;
  private final long wanted;
  private long count;
  private Map<String, Object> start, finish;

  private Streams(JsonNode job) {
    reader = JSON.readerFor(job.get("loop").asText().equals("wide") ? Wide.class : Narrow.class);
    wanted = job.get("records").asLong();
  }

  public static void main(String[] arguments) throws Exception {
    JsonNode job = JSON.readTree(arguments[0]);
    new Streams(job).read(job, "warm-up").close();
    Streams timed = new Streams(job);
    timed.read(job, "timed");
    for (Object line : List.of(timed.start, timed.finish, timed.answer())) {
      System.out.println(JSON.writeValueAsString(line));
    }
    Thread.currentThread().join();
  }

  private KafkaStreams read(JsonNode job, String pass) throws InterruptedException {
    Properties settings = new Properties();
    settings.put("bootstrap.servers", job.at("/client/bootstrap.servers").asText());
    settings.put("application.id", job.at("/client/group.id").asText() + "-" + pass);
    settings.put("state.dir", "streams-state");
    // The consumer's share of the usual advice for throughput.
    settings.put("consumer.fetch.min.bytes", 100_000);
    settings.put("consumer.fetch.max.wait.ms", 100);
    settings.put("consumer.receive.buffer.bytes", -1);
    StreamsBuilder builder = new StreamsBuilder();
    builder
        .stream(job.at("/topics/0").asText(), Consumed.with(Serdes.ByteArray(), Serdes.ByteArray()))
        .foreach((key, value) -> take(value));
    KafkaStreams streams = new KafkaStreams(builder.build(), settings);
    streams.start();
    done.await();
    return streams;
  }

  private void take(byte[] value) {
    if (count == 0) {
      start = mark("start");
    }
    try {
      update(reader.readValue(value));
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
    if (++count == wanted) {
      finish = mark("finish");
      done.countDown();
    }
  }

  private void update(Narrow request) {
    clients.update(request.ip);
    users.update(request.user);
    if (request instanceof Wide wide) {
      paths.update(wide.path);
      bandwidth.update(wide.ip, wide.bytes);
      devices.update(wide.device);
      regions.computeIfAbsent(wide.region, name -> new HllSketch(12, TgtHllType.HLL_8)).update(wide.user);
    }
  }

  private Map<String, Object> mark(String name) {
    double cpu = ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos() / 1e9;
    return Map.of("mark", name, "wall", System.nanoTime() / 1e9, "cpu", cpu);
  }

  private Map<String, Object> answer() {
    Map<String, Object> volume = new HashMap<>(), top = new HashMap<>(), groups = new HashMap<>();
    Map.of("clients", clients, "paths", paths, "bandwidth", bandwidth).forEach((name, sketch) -> {
      volume.put(name, sketch.getStreamLength());
      top.put(name, Arrays.stream(sketch.getFrequentItems(ErrorType.NO_FALSE_NEGATIVES))
          .limit(10)
          .map(row -> List.of(row.getItem(), row.getLowerBound(), row.getUpperBound()))
          .toList());
    });
    regions.forEach((name, sketch) -> groups.put(name, sketch.getEstimate()));
    Map<String, Object> distinct = Map.of(
        "users", Map.of("", users.getEstimate()),
        "devices", Map.of("", devices.getEstimate()),
        "regions", groups);
    return Map.of("mark", "answer", "records", count, "volume", volume, "top", top, "distinct", distinct);
  }
}
