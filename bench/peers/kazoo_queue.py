"""CuratorQueue's measure for kazoo's LockingQueue. Argument: SERVERS."""

import sys
import threading
import time

from kazoo.client import KazooClient


def consume(client: KazooClient, path: str, consumed: threading.Semaphore) -> None:
    queue = client.LockingQueue(path)
    while queue.get(timeout=1) is not None:
        queue.consume()
        consumed.release()


def drain(clients: list[KazooClient], path: str, count: int, threads: int) -> int:
    clients[0].LockingQueue(path).put_all([str(i).encode() for i in range(count)])
    consumed = threading.Semaphore(0)
    consumers = [
        threading.Thread(target=consume, args=(client, path, consumed))
        for client in clients
        for _ in range(threads)
    ]
    began = time.monotonic_ns()
    for consumer in consumers:
        consumer.start()
    for _ in range(count):
        consumed.acquire()
    took = time.monotonic_ns() - began
    for consumer in consumers:
        consumer.join()
    return took


def main() -> None:
    for line in sys.stdin:
        path, count, client_count, threads = line.split()
        clients = [KazooClient(sys.argv[1]) for _ in range(int(client_count))]
        for client in clients:
            client.start()
        took = drain(clients, path, int(count), int(threads))
        for client in clients:
            client.stop()
        print(took, flush=True)


main()
