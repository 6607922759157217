import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Callable;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.LinkedBlockingQueue;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.cache.CuratorCache;
import org.apache.curator.framework.recipes.cache.CuratorCacheListener;
import org.apache.curator.framework.recipes.leader.LeaderLatch;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.framework.recipes.nodes.PersistentTtlNode;
import org.apache.curator.retry.RetryForever;
import org.apache.zookeeper.CreateMode;

/** Runs Curator's recipes against the connect string given, and prints what happened. */
public class Recipes {
    private static String servers;

    public static void main(String[] arguments) throws Exception {
        servers = arguments[0];
        try (CuratorFramework client = connect()) {
            mutex(client);
            leaderLatch(client);
            cache(client);
            timeToLive(client);
        }
    }

    /** Four sessions add to a counter with unconditional writes, so only the lock protects it. */
    private static void mutex(CuratorFramework observer) throws Exception {
        observer.create().forPath("/counter", "0".getBytes());
        ExecutorService threads = Executors.newCachedThreadPool();
        List<Future<?>> workers = new ArrayList<>();
        for (int worker = 0; worker < 4; worker++) {
            workers.add(threads.submit(Recipes::addTwentyFive));
        }
        threads.shutdown();
        for (Future<?> worker : workers) {
            worker.get();
        }
        await(() -> !exists(observer, "/locks"));
        System.out.println("mutex: counted to " + read(observer, "/counter") + ", containers gone");
    }

    private static Void addTwentyFive() throws Exception {
        try (CuratorFramework client = connect()) {
            InterProcessMutex mutex = new InterProcessMutex(client, "/locks/counter");
            for (int round = 0; round < 25; round++) {
                mutex.acquire();
                int next = Integer.parseInt(read(client, "/counter")) + 1;
                client.setData().forPath("/counter", Integer.toString(next).getBytes());
                mutex.release();
            }
        }
        return null;
    }

    private static void leaderLatch(CuratorFramework client) throws Exception {
        try (LeaderLatch second = new LeaderLatch(client, "/latch", "second")) {
            try (CuratorFramework other = connect()) {
                LeaderLatch first = new LeaderLatch(other, "/latch", "first");
                first.start();
                first.await();
                second.start();
                await(() -> second.getParticipants().size() == 2);
                System.out.println(
                        "latch: " + second.getLeader().getId() + " leads, " + second.hasLeadership());
            }
            second.await();
            System.out.println(
                    "latch: " + second.getLeader().getId() + " leads, " + second.hasLeadership());
        }
    }

    private static void cache(CuratorFramework client) throws Exception {
        client.create().forPath("/cached", "root".getBytes());
        BlockingQueue<String> seen = new LinkedBlockingQueue<>();
        CuratorCacheListener recorder = (type, before, after) -> {
            var node = after == null ? before : after;
            seen.add("cache: " + type + " " + node.getPath() + " " + new String(node.getData()));
        };
        CountDownLatch loaded = new CountDownLatch(1);
        try (CuratorCache cache = CuratorCache.build(client, "/cached");
                CuratorFramework writer = connect()) {
            cache.listenable().addListener(
                    CuratorCacheListener.builder()
                            .forAll(recorder)
                            .forInitialized(loaded::countDown)
                            .build());
            cache.start();
            loaded.await();
            System.out.println(seen.take());
            writer.create().forPath("/cached/a", "one".getBytes());
            System.out.println(seen.take());
            writer.create().forPath("/cached/a/b", "two".getBytes());
            System.out.println(seen.take());
            writer.setData().forPath("/cached/a/b", "three".getBytes());
            System.out.println(seen.take());
            writer.delete().forPath("/cached/a/b");
            System.out.println(seen.take());
        }
    }

    private static void timeToLive(CuratorFramework client) throws Exception {
        client.create().withTtl(600_000).withMode(CreateMode.PERSISTENT_WITH_TTL).forPath("/long");
        try (PersistentTtlNode node = new PersistentTtlNode(client, "/kept", 3000, "up".getBytes())) {
            node.start();
            await(() -> exists(client, "/kept/touch"));
            client.create().withTtl(1).withMode(CreateMode.PERSISTENT_WITH_TTL).forPath("/short");
            await(() -> !exists(client, "/short"));
            System.out.println("ttl: short one gone, kept one " + read(client, "/kept"));
        }
        await(() -> !exists(client, "/kept"));
        System.out.println("ttl: kept one gone once closed, long one there: " + exists(client, "/long"));
    }

    private static CuratorFramework connect() throws InterruptedException {
        CuratorFramework client = CuratorFrameworkFactory.newClient(servers, new RetryForever(100));
        client.start();
        client.blockUntilConnected();
        return client;
    }

    private static String read(CuratorFramework client, String path) throws Exception {
        return new String(client.getData().forPath(path));
    }

    private static boolean exists(CuratorFramework client, String path) throws Exception {
        return client.checkExists().forPath(path) != null;
    }

    /** Whoever runs this program limits its time. */
    private static void await(Callable<Boolean> condition) throws Exception {
        while (!condition.call()) {
            Thread.sleep(20);
        }
    }
}
