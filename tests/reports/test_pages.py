import os
import shutil

import numpy as np
import pytest
import soundfile

from asrkit.data.utterance import Utterance
from asrkit.reports.comparison import compare_runs
from asrkit.reports.run_page import write_report
from asrkit.store.results import save_results, write_decode

MARKUP = "</script><script>document.title='run'</script><img src=x> $x^$"
FLAGS = (
    "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
)


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("needs chromium and chromedriver")
    webdriver = pytest.importorskip("selenium.webdriver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for flag in [*FLAGS.split(), "disable-sync", *["no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


@pytest.fixture(scope="module")
def sweep(tmp_path_factory, make_run, make_utterances):
    folder = tmp_path_factory.mktemp("sweep")
    soundfile.write(folder / "tone.wav", np.sin(np.arange(40_000) / 5) / 2, 8000)
    worst = Utterance(MARKUP, str(folder / "tone.wav"), f"{MARKUP} " * 30 + "needle in hay", MARKUP, 1.0, 2.0)
    options = {"utterances": [*make_utterances(), worst], "decodes": [("dev", "greedy"), ("test", "greedy")]}
    make_run(folder / "a", **options)
    make_run(folder / "b", "combined", rate=0.6, settings={"recipe": MARKUP}, **options)
    return folder


def texts(browser, selector):
    return [each.text for each in browser.find_elements("css selector", selector) if each.is_displayed()]


def check_page(browser, path):
    """Open a page: it is silent, its markup is ours alone, and its charts follow the theme."""
    browser.get(path.as_uri())
    inks = []
    for theme in "light", "dark":
        features = [{"name": "prefers-color-scheme", "value": theme}]
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        inks.append(browser.find_element("css selector", "figure text").value_of_css_property("fill"))
    assert inks[0] != inks[1]
    assert len(browser.find_elements("css selector", "script, img, link")) == 1
    assert browser.get_log("browser") == []
    browser.find_element("css selector", "input").send_keys("NEEDLE in")
    assert texts(browser, ".utterances td.id") == [MARKUP]


@pytest.mark.parametrize(("audio", "seconds"), [("link", 5), ("embed", 2)])
def test_run_page_searches_plays_switches_and_sorts(browser, sweep, audio, seconds):
    check_page(browser, write_report(sweep / "b", audio, [str(sweep / "tone.wav")]))
    load = "const a = document.querySelector('audio'); a.onloadeddata = () => arguments[0](a.duration);"
    assert browser.execute_async_script(load + "a.preload = 'auto'; a.load()") == pytest.approx(
        seconds, abs=0.2
    )
    browser.find_elements("css selector", "nav button")[1].click()
    errors = [int(text) for text in texts(browser, "#decode-2 .utterances td:nth-child(2)")]
    assert len(errors) == 15 and errors == sorted(errors, reverse=True)
    header = browser.find_element("css selector", "#decode-2 .utterances th:nth-child(3) button")
    header.click()
    header.click()
    lengths = [int(text) for text in texts(browser, "#decode-2 .utterances td:nth-child(3)")]
    assert lengths[0] == 1 and lengths == sorted(lengths)


def test_comparison_page(browser, sweep):
    compare_runs([sweep])
    check_page(browser, sweep / "comparison/comparison.html")
    assert any(MARKUP in text for text in texts(browser, ".forest text"))


def test_the_report_stays_small_with_100_000_utterances(tmp_path, make_run):
    utterances = [Utterance(f"u{n}", "moved.wav", "", f"s{n // 2}") for n in range(100_000)]
    run = make_run(tmp_path / "run", decodes=[])
    references, hypotheses = ["the cat sat down"] * 100_000, ["a cat sat"] * 100_000
    save_results(run, [write_decode(run, "test", "greedy", utterances, references, hypotheses)])
    page = write_report(run).read_text()
    assert len(page.encode()) < 7_000_000  # audio adds at most 3 MB
    assert "of 100,000" in page and "<audio" not in page


def test_an_unfinished_run_has_a_report(tmp_path, make_run):
    page = write_report(make_run(tmp_path / "run", decodes=[])).read_text()
    assert "<svg" in page and "0123abcd" in page and "Alignments" not in page
