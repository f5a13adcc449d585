"""A key-value server's CPU time for each command, under load from redis-benchmark."""

from .connections import connector, receive_exactly
from .failure import Failure
from .loads import Load
from .processes import client_cpu, cpu_ns, run_to_end
from .servers import HOST
from .tools import installed_path
from .trials import Sample

VALUE_BYTES = 64
# Few enough that a batch and its replies fit the sockets' buffers.
BATCH = 200


def key(number):
    """As redis-benchmark names them."""
    return b"key:%012d" % number


def first_value(number):
    return b"%0*d" % (VALUE_BYTES, number)


def bulk(word):
    return b"$%d\r\n%s\r\n" % (len(word), word)


def replies(connection, commands, reply_bytes):
    for start in range(0, len(commands), BATCH):
        batch = commands[start : start + BATCH]
        encoded = (b"*%d\r\n%s" % (len(words), b"".join(map(bulk, words))) for words in batch)
        connection.sendall(b"".join(encoded))
        received = receive_exactly(connection, reply_bytes * len(batch))
        yield from (received[at : at + reply_bytes] for at in range(0, len(received), reply_bytes))


def changed_values(connection, keys):
    """The distinct replies of the keys that do not have their first value."""
    gets = [(b"GET", key(number)) for number in range(keys)]
    got = replies(connection, gets, len(bulk(first_value(0))))
    return {reply for number, reply in enumerate(got) if reply != bulk(first_value(number))}


def fill(connection, keys):
    sets = [(b"SET", key(number), first_value(number)) for number in range(keys)]
    if set(replies(connection, sets, 5)) != {b"+OK\r\n"} or changed_values(connection, keys):
        raise Failure("the server did not keep the values that it was given")


def check_overwritten(connection, keys):
    """redis-benchmark gives every key that it draws the same value."""
    changed = changed_values(connection, keys)
    if len(changed) != 1 or not min(changed).startswith(b"$%d\r\n" % VALUE_BYTES):
        raise Failure(f"the keys do not hold redis-benchmark's value: {sorted(changed)[:3]}")


def run_benchmark(server, *arguments):
    command = [installed_path("redis-benchmark"), "-h", HOST, "-p", server.port, "-q", *arguments]
    run_to_end(command, client_cpu())


def require_failure_on_error(server):
    """Before Redis 7, redis-benchmark takes an error for an answer."""
    try:
        run_benchmark(server, "-c", 1, "-n", 1, "no-such-command")
    except Failure as failure:
        if "unknown command" not in str(failure):
            raise
    else:
        raise Failure("redis-benchmark did not fail on an error reply; version 7 is needed")


def redis_benchmark(connections, depth, keys):
    """A unit of size is `depth` SETs and as many GETs for each connection."""

    def set_and_get(server, size):
        shape = "-c", connections, "-P", depth, "-r", keys, "-d", VALUE_BYTES
        run_benchmark(server, "-t", "set,get", "-n", size * connections * depth, *shape)

    def apply(server, warm_up, size):
        require_failure_on_error(server)
        with connector(server) as connect:
            connection = connect()
            fill(connection, keys)
            set_and_get(server, warm_up)
            before_ns = cpu_ns(server.pid)
            set_and_get(server, size)
            cost_ns = cpu_ns(server.pid) - before_ns
            check_overwritten(connection, keys)
        return Sample(cost_ns / (size * operations))

    operations = 2 * connections * depth
    return Load(("redis-benchmark",), apply, operations)
