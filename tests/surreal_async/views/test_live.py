import http.client
import signal
import socket
from urllib.parse import urlsplit

import pytest

from surreal_async.record.reader import Run
from tests.surreal_async.views.browsing import click_car, open_viewer, wait_until

UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "MDEyMzQ1Njc4OWFiY2RlZg==",
}


@pytest.fixture
def live(start, small):
    def run(*arguments):
        running = start("run", *small, "--live", "--duration", 600, "--out", "run", *arguments)
        running.url = running.wait_for(r"http://127\.0\.0\.1:\d+/\S+/")[0]
        return running

    return run


def request(url, headers):
    """The connection, and the status of its reply."""
    address = urlsplit(url)
    connection = http.client.HTTPConnection(address.hostname, address.port, timeout=60)
    connection.request("GET", address.path, headers=headers)
    with connection.getresponse() as reply:
        return connection, reply.status


def status_of(url, **headers):
    connection, status = request(url, headers)
    connection.close()
    return status


def test_an_instruction_reaches_the_selected_driver_and_it_acts(page, live, tmp_path):
    running, words = live("--llm", "simulated"), "Choose stop <b>now</b>"
    open_viewer(page, running.url)
    car = page.evaluate("viewer.selected")
    click_car(page, car)
    assert page.inner_text("aside h3") == f"Car {car}"
    page.fill("#words", words)
    page.press("#words", "Enter")
    assert page.inner_text("#reply:not(:empty)") == f"Car {car} was told: {words}"
    assert page.inner_text(".instruction") == words
    assert wait_until(page, "document.querySelector('.action b').textContent === 'stop'")
    page.click("text=The exact prompt")
    assert words in wait_until(page, "document.querySelector('aside pre').textContent")
    for panel in ("#lateness svg", "#sources svg", "#latency svg", "#spend svg", "#guidelines p"):
        page.wait_for_selector(panel)
    assert "fresh" in page.inner_text("#figures")
    assert "not a language model" in page.inner_text(".answer")

    assert running.end(signal.SIGINT) == 130
    page.wait_for_selector("#status.ended")
    assert [line["input"]["text"] for line in Run(tmp_path / "run").inputs() if line["type"] == "Instruct"] == [words]
    open_viewer(page, (tmp_path / "run/report.html").as_uri())
    assert "was interrupted" in page.inner_text("main")
    token = running.url.split("/")[-2].encode()
    assert not any(token in path.read_bytes() for path in (tmp_path / "run").glob("*.*"))


def test_it_shows_the_cars_of_a_carla_server(page, live, server):
    open_viewer(page, live("--llm", "none", "--carla", server.address).url)
    assert wait_until(page, "viewer.moment.actors.filter((one) => one.kind === 0).length === 12")
    assert wait_until(page, "viewer.moment.actors.some((one) => one.kind === 0 && one.speed_kmh > 5)")
    assert page.is_hidden("#instruct")


def test_only_its_own_page_may_read_or_drive_it(live):
    url = live("--llm", "none").url
    own = f"http://{urlsplit(url).netloc}"
    assert status_of(url) == 200
    assert status_of(f"{url}feed", Origin=own, **UPGRADE) == 101
    assert status_of(f"{own}/") == status_of(f"{own}/wrong/") == status_of(f"{own}/%C3%A9/") == 403
    assert status_of(f"{own}/wrong/feed", Origin=own, **UPGRADE) == 403
    assert status_of(url, Host="other.example") == 403
    assert status_of(f"{url}feed", Host="other.example", Origin="http://other.example", **UPGRADE) == 403
    assert status_of(f"{url}feed", **UPGRADE) == 403
    for origin in ("http://other.example", "http://127.0.0.1:1", "null"):
        assert status_of(url, Origin=origin) == status_of(f"{url}feed", Origin=origin, **UPGRADE) == 403


def test_a_page_that_stops_reading_holds_up_neither_the_ticks_nor_the_end(live, tmp_path, eventually):
    running = live("--llm", "none")
    connection, status = request(f"{running.url}feed", {"Origin": f"http://{urlsplit(running.url).netloc}", **UPGRADE})
    assert status == 101
    ask = b'{"driver": 1}'
    connection.sock.sendall((bytes([0x81, 0x80 + len(ask), 0, 0, 0, 0]) + ask) * 1000)
    eventually(lambda: Run(tmp_path / "run").summary.get("sim_s", 0) > 2)
    assert running.end(signal.SIGINT) == 130
    assert "Traceback" not in running.output
    connection.close()


def test_a_taken_port_is_refused_before_anything_starts(surreal, small, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = surreal("run", *small, "--llm", "none", "--live-port", taken.getsockname()[1], "--out", "run", status=2)
    assert "--live-port" in done.stderr
    assert not (tmp_path / "run").exists()
