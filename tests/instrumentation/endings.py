"""Programs for `test_endings.py`. Each name on stdin is run in a fork, whose exit code goes to stdout."""

import asyncio
import atexit
import ctypes
import multiprocessing
import os
import signal
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

import loopwatch
import loopwatch._installer  # once, for all the forks
from loopwatch._export import backlog, router, silence
from loopwatch._runtime import config, session

ADDRESS = os.environ["LOOPWATCH_ENDPOINT"] = sys.argv[1]
FORK = multiprocessing.get_context("fork")
HOUR = 3600

router.EXIT_SECONDS = backlog.LONGEST_WAIT_SECONDS = session._SIGTERM_SECONDS = 60  # for a busy machine
backlog._INTERVAL_SECONDS = HOUR  # so that only the ending can have sent a span


def run(*_):
    with loopwatch.tool(name) as step:
        step.returned({"id": 7})


def kill(number=signal.SIGTERM):
    os.kill(os.getpid(), number)


def use_a_provider():
    del os.environ["LOOPWATCH_ENDPOINT"]
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(ADDRESS, True), schedule_delay_millis=HOUR * 1000))
    trace.set_tracer_provider(provider)


def pool_is_terminated():
    with FORK.Pool(2) as pool:
        pool.map(run, range(8))


def executor():
    with ProcessPoolExecutor(2, FORK) as pool:
        list(pool.map(run, range(8)))


def hard_exit():
    run()
    os._exit(3)


def hard_exit_in_an_exit_handler():
    run()
    atexit.register(os._exit, 3)


def hard_exit_with_a_provider():
    use_a_provider()
    hard_exit()


def serverless_function_is_frozen():
    os.environ["AWS_LAMBDA_FUNCTION_NAME"] = "handler"
    run()
    kill(signal.SIGKILL)


def flushed_and_killed():
    assert loopwatch.flush()
    run()
    assert loopwatch.flush(60)
    kill(signal.SIGKILL)


def sigterm():
    run()
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
    try:
        kill()
    finally:
        os._exit(9)  # no code of the app runs after the signal


def sigterm_with_a_provider():
    use_a_provider()
    sigterm()


def sigterm_after_a_run_on_a_thread():
    thread = threading.Thread(target=loopwatch.tool(name)(lambda: {"id": 7}))
    thread.start()
    thread.join()
    kill()


def sigterm_in_native_code():
    """Locking a mutex twice never returns, whatever signal comes."""
    mutex, lock = ctypes.create_string_buffer(128), ctypes.CDLL(None).pthread_mutex_lock
    lock(mutex)
    run()

    def terminate():
        while ctypes.c_int.from_buffer(mutex).value != 2:  # which says that a thread waits for it
            time.sleep(0.01)
        kill()
        session.active().router.hurry()  # in place of the next half second

    threading.Thread(target=terminate).start()
    lock(mutex)


def sigterm_while_the_interpreter_is_held():
    run()
    assert loopwatch.flush(60)
    ctypes.PyDLL(None).system(f"kill {os.getpid()}; while kill -0 {os.getpid()} 2>&-; do sleep 0.1; done".encode())


def sigterm_to_the_apps_handler():
    run()
    assert signal.signal(signal.SIGTERM, lambda *_: sys.exit(5)) is signal.SIG_DFL
    kill()


def sigterm_raised_again_by_the_apps_handler():
    def shut_down(*_):
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        kill()

    signal.signal(signal.SIGTERM, shut_down)
    run()
    kill()


def sigterm_ignored():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    run()
    kill()


def sigterm_with_a_hung_processor():
    router.EXIT_SECONDS = 0.1
    sigterm()


def sigterm_to_a_childs_event_loop():
    async def serve():
        sigterm()

    child = FORK.Process(target=lambda: asyncio.run(serve()))
    child.start()
    child.join()
    assert child.exitcode == -signal.SIGTERM


def child_terminated_at_once():
    run()
    for _ in range(5):
        child = FORK.Process(target=time.sleep, args=(HOUR,))
        child.start()
        child.terminate()
        child.join()
        assert child.exitcode == -signal.SIGTERM


def fork_during_the_first_step():
    is_starting, subscribe = threading.Event(), config.subscribe_to_fleet_early

    def start_slowly():
        is_starting.set()
        time.sleep(0.2)
        subscribe()

    config.subscribe_to_fleet_early = start_slowly
    threading.Thread(target=run).start()
    is_starting.wait()
    child = FORK.Process(target=run)
    child.start()
    child.join()
    assert child.exitcode == 0


def forks_with_a_hung_processor():
    from loopwatch._export import direct

    direct.TIMEOUT_SECONDS = backlog._INTERRUPT_SECONDS = silence._REMEMBERED_SECONDS = HOUR
    router.EXIT_SECONDS = 0.1
    run()
    assert not loopwatch.flush(0.01)
    assert not silence.is_silent(ADDRESS)  # the app's own impatience proves nothing
    assert not session.flush()
    assert silence.Wait(HOUR).patience(ADDRESS) < HOUR
    child = FORK.Process(target=lambda: (run(), sys.exit(not silence.is_silent(ADDRESS))))
    child.start()
    child.join()
    assert child.exitcode == 0


def uninstrumented():
    before = os._exit, sys.modules["_signal"].signal
    run()
    assert os._exit is not before[0]
    loopwatch.uninstrument()
    assert (os._exit, sys.modules["_signal"].signal) == before
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL


for name in map(str.strip, sys.stdin):
    if (process := os.fork()) == 0:
        globals()[name]()
        break
    print(os.waitstatus_to_exitcode(os.waitpid(process, 0)[1]), flush=True)
