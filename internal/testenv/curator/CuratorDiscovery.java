import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.retry.ExponentialBackoffRetry;
import org.apache.curator.x.discovery.ServiceDiscovery;
import org.apache.curator.x.discovery.ServiceDiscoveryBuilder;
import org.apache.curator.x.discovery.ServiceInstance;
import org.apache.curator.x.discovery.ServiceProvider;
import org.apache.curator.x.discovery.ServiceType;
import org.apache.curator.x.discovery.UriSpec;
import org.apache.curator.x.discovery.details.JsonInstanceSerializer;

/**
 * The Java side of service discovery. It answers each line on stdin with a line.
 *
 * <p>Arguments: SERVERS PATH. Lines: register|update|unregister ID TYPE PORT ENABLED, for the
 * service "java"; names; query NAME; provide, for the service "go".
 */
public final class CuratorDiscovery {
    /** A payload. */
    public static final class Details {
        public Map<String, String> metadata = Map.of("zone", "z\u00fcrich");

        @Override
        public String toString() {
            return "Details" + metadata;
        }
    }

    private CuratorDiscovery() {}

    public static void main(String[] args) throws Exception {
        CuratorFramework client = CuratorFrameworkFactory.newClient(args[0], new ExponentialBackoffRetry(100, 3));
        client.start();
        // The stock serializer does not write "enabled".
        ServiceDiscovery<Object> stock = ServiceDiscoveryBuilder.builder(Object.class).client(client).basePath(args[1]).build();
        ServiceDiscovery<Object> full = ServiceDiscoveryBuilder.builder(Object.class).client(client).basePath(args[1])
                .serializer(new JsonInstanceSerializer<>(Object.class, false)).build();
        stock.start();
        full.start();
        ServiceProvider<Object> provider = stock.serviceProviderBuilder().serviceName("go").build();
        provider.start();
        BufferedReader orders = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = orders.readLine(); line != null; line = orders.readLine()) {
            String[] words = line.split(" ");
            ServiceDiscovery<Object> writer = line.endsWith("false") ? full : stock;
            Object answer = "done";
            switch (words[0]) {
                case "register" -> writer.registerService(instance(words));
                case "update" -> writer.updateService(instance(words));
                case "unregister" -> writer.unregisterService(instance(words));
                case "names" -> answer = stock.queryForNames().stream().sorted().toList();
                case "query" -> answer = describe(stock.queryForInstances(words[1]));
                case "provide" -> answer = provider.getAllInstances().stream().map(i -> i.getId() + ":" + i.getPort()).sorted().toList();
                default -> throw new IllegalArgumentException(line);
            }
            System.out.write((answer + "\n").getBytes(StandardCharsets.UTF_8));
            System.out.flush();
        }
    }

    private static ServiceInstance<Object> instance(String[] words) {
        return new ServiceInstance<>("java", words[1], "127.0.0.1", Integer.valueOf(words[3]), null, new Details(), 1_700_000_000_123L,
                ServiceType.valueOf(words[2]), new UriSpec("{scheme}://{address}:{port}/{[}{id}{]}"), Boolean.parseBoolean(words[4]));
    }

    private static List<String> describe(Collection<ServiceInstance<Object>> instances) {
        return instances.stream().map(i -> String.join(" ", i.getName(), i.getId(), i.getAddress(), "" + i.getPort(), "" + i.getSslPort(),
                "" + i.getPayload(), "" + i.getRegistrationTimeUTC(), "" + i.getServiceType(), "" + i.isEnabled(), i.buildUriSpec()))
                .sorted().toList();
    }
}
