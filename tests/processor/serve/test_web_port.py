import threading
from concurrent.futures import ThreadPoolExecutor

import urllib3

from loopwatch_processor.metrics.exposition import Exposition
from loopwatch_processor.metrics.recorder import Recorder
from loopwatch_processor.serve.web_port import MAX_VISITS, WEB_THREADS, web_app
from loopwatch_processor.transport.listen import HttpServer, ListenAddress


def test_slow_pages_leave_room_for_the_scrape_and_the_probes():
    entered, done = threading.Semaphore(0), threading.Event()

    def slow(_environ, start_response):
        entered.release()
        done.wait(120)
        start_response("200 OK", [])
        return [b""]

    def get(path):
        return urllib3.PoolManager().request("GET", f"http://{server.address}{path}", timeout=60, retries=False)

    app = web_app(Exposition(Recorder(1), 0), dict, dict, slow)
    server = HttpServer(ListenAddress("127.0.0.1", 0), app, "--web", WEB_THREADS)
    server.start()
    with ThreadPoolExecutor(MAX_VISITS) as pool:
        try:
            pages = [pool.submit(get, "/") for _ in range(MAX_VISITS)]
            assert all(entered.acquire(timeout=60) for _ in pages)
            refused = get("/api/v1/diff")
            assert (refused.status, "Try again" in refused.json()["error"]) == (503, True)
            assert [get(path).status for path in ("/metrics", "/healthz", "/readyz")] == [200] * 3
            done.set()
            assert {page.result().status for page in pages} == {200}
            assert get("/").status == 200
        finally:
            done.set()
            server.stop(0)
