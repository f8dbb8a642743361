"""Threads, processes, interruptions and the command."""

import http.server
import multiprocessing
import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import whyslide

EXAMPLES = Path(__file__).parent.parent / "examples"
# Far longer than any test may take, so that only a working Ctrl-C ends it.
ENDLESS = """
import whyslide
images = [whyslide.LabelledImage(whyslide.paint(64, 64, tumour=kind).image, int(kind)) for kind in (True, False)]
try:
    whyslide.RegionModel.train(images, epochs=10**7)
except KeyboardInterrupt:
    whyslide.set_threads(1)
    print(whyslide.RegionModel.train(images, epochs=1).classes)
"""


def started(*arguments):
    # A shell that runs the tests in the background has them ignore Ctrl-C.
    def hear():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, *arguments], text=True, preexec_fn=hear, **pipes)


def interrupted(process):
    process.send_signal(signal.SIGINT)
    try:
        return process.communicate(timeout=120)[0]
    finally:
        process.kill()


def test_ctrl_c_ends_a_training_and_the_module_works_on():
    process = started("-c", ENDLESS)
    assert "Training on 1" in process.stderr.readline()
    assert interrupted(process) == "('0', '1')\n"


def test_ctrl_c_ends_the_command(painting):
    for label in ("tumour", "normal"):
        Path("bags", label).mkdir(parents=True)
        Image.fromarray(painting.image[:64, :64]).save(f"bags/{label}/image.png")
    process = started("-m", "whyslide", "regions", "train", "bags", "-o", "model", "--epochs", "10000000")
    assert "Training on 1" in process.stderr.readline()
    interrupted(process)
    assert process.returncode == -signal.SIGINT


def test_an_interrupted_batch_stops_and_resumes(detector, painting):
    Path("fields").mkdir()
    Image.fromarray(painting.image[:400, :400]).save("fields/0.png")
    for index in range(1, 100):
        Path(f"fields/{index}.png").write_bytes(Path("fields/0.png").read_bytes())
    process = started(
        "-c", "import whyslide as w; w.set_threads(1); w.Detector().detect_files('fields', 'out', mpp=0.25)"
    )
    while not Path("out/0/mitoses.json").exists() and process.poll() is None:
        time.sleep(0.01)
    interrupted(process)
    stopped = whyslide.Results("out")
    assert {row["status"] for row in stopped.rows} == {"ok", "pending"} and not stopped.failed
    assert detector.detect_files("fields/99.png", "out", mpp=0.25).rows[-1]["status"] == "ok"


def test_the_gil_is_released(detector, painting):
    """With so long a switch interval, this thread runs again only if the other gives the GIL up by itself."""
    slide, events = whyslide.Slide(np.tile(painting.image, (2, 2, 1)), 0.25), []
    worker = threading.Thread(target=lambda: events.append(detector._native.count(slide._native, None, ([], []))))
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        worker.start()
        events.append("ran meanwhile")
    finally:
        sys.setswitchinterval(usual)
    worker.join()
    assert events[0] == "ran meanwhile"


def scores(seed):
    return whyslide.Detector().detect(whyslide.paint(500, 500, seed=seed).image, 0.25).scores.tolist()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_threads_and_forked_processes_give_the_same():
    expected = [scores(seed) for seed in range(3)]
    assert all(expected)
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(scores, range(3))) == expected
    with multiprocessing.get_context("fork").Pool(2) as processes:
        assert processes.map_async(scores, range(3)).get(timeout=120) == expected


def results_of(path):
    """One of each kind of result."""
    pixels = whyslide.paint(600, 600, seed=1).image
    bags = [whyslide.LabelledImage(whyslide.paint(64, 64, tumour=kind).image, int(kind)) for kind in (True, False)]
    mapper, count = whyslide.RegionModel.train(bags, epochs=1), whyslide.Detector().detect(path, 0.25)
    prototypes = whyslide.Prototypes(threshold=whyslide.Detector().threshold).fit(count.features, count.scores)
    return {
        "count": count,
        "count of an array": whyslide.Detector().detect(pixels, 0.25),
        "map": mapper.map(pixels[:128, :128]),
        "fades": whyslide.fade_map(lambda batch: batch.mean(axis=(1, 2, 3)), pixels[:64, :64]),
        "evaluation": whyslide.Detector().evaluate([whyslide.paint(400, 400)]),
        "explanations": prototypes.explain(count.features),
    }


def test_results_come_back_from_a_pool_and_can_still_be_saved(field):
    with multiprocessing.get_context("spawn").Pool(1) as processes:
        returned = processes.apply_async(results_of, [field]).get(timeout=300)
    for name, expected in results_of(field).items():
        assert returned[name].to_pandas().equals(expected.to_pandas()), name
        if hasattr(expected, "png"):
            assert returned[name].png() == expected.png(), name
    for name in ("count", "count of an array", "map"):
        returned[name].save("results")
    rows = whyslide.Results("results").rows
    assert [row["status"] for row in rows] == ["ok"] * 3
    assert sorted(row["mitoses"] or 0 for row in rows)[-1] == returned["count"].mitoses > 0
    assert returned["evaluation"].save("page").exists()


def test_each_array_has_a_fingerprint_of_its_own(detector):
    arrays = [whyslide.paint(300, 300, seed=seed).image for seed in (1, 1, 2)]
    first, again, other = (detector.detect(pixels, 0.25).record["fingerprint"] for pixels in arrays)
    assert first == again != other


def test_the_modules_command_is_the_programs(field, cli):
    def run(line):
        return subprocess.run([sys.executable, "-m", "whyslide", *line.split()], capture_output=True, text=True)

    assert run("--help").stdout == cli("--help")
    assert run("--version").stdout == f"whyslide {whyslide.__version__}\n"
    assert [run(line).returncode for line in ("info field.png", "info lost.png", "info")] == [0, 1, 2]


def test_a_device_that_is_not_there_is_refused():
    assert whyslide.use_device("cpu") is None
    with pytest.raises(ValueError, match="no GPU support"):
        whyslide.use_device("gpu")
    with pytest.raises(ValueError, match="'auto', 'cpu' or 'gpu'"):
        whyslide.use_device("cuda")


def test_a_download_is_announced(painting, monkeypatch, caplog, desk):
    with http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler) as empty_hub:
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{empty_hub.server_port}")
        monkeypatch.setenv("XDG_CACHE_HOME", str(desk))
        threading.Thread(target=empty_hub.handle_request, daemon=True).start()
        with pytest.raises(ValueError, match="cannot download.*start="):
            whyslide.Detector.train([painting], "model.safetensors", start="imagenet")
    assert caplog.messages[0].startswith("Downloading")


def test_every_public_name_is_there():
    assert all(getattr(whyslide, name).__doc__ for name in whyslide.__all__)


def example(name, *arguments):
    return subprocess.check_output([sys.executable, EXAMPLES / name, *arguments], text=True)


def test_the_example_that_counts():
    count = int(re.search(r"(\d+) mitoses in", example("count_mitoses.py"))[1])
    assert count == whyslide.Results("results").rows[0]["mitoses"] > 10


def test_the_example_that_counts_on_a_real_slide(slides, cli):
    example("count_mitoses.py", slides / "CMU-1-Small-Region.svs")
    cli(f"mitosis detect {slides}/CMU-1-Small-Region.svs -o cli")
    assert Path("results/summary.csv").read_text() == Path("cli/summary.csv").read_text()


def test_the_example_that_explains_a_classifier():
    printed = example("explain_pytorch.py")
    assert float(re.search(r"other images: (\S+)", printed)[1]) > 0.8
    left, right = map(float, re.search(r"left (\S+), right (\S+)", printed).groups())
    assert left > 0 > right
