"""paras-db stream: snapshots, the final index, pipes and the terminal."""

import json
import os
import random
import re
import select
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial

import pytest
from streams import assert_same_index

import paras_db
from paras_db.cli.streaming.keyboard import apply_key
from paras_db.stream_engine import StreamEngine

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and a pseudo-terminal")
TIMEOUT_SECONDS = 60
STATE_OPTION = ("--state", "s.stream")


def parse_snapshots(text):
    return [json.loads(line) for line in text.splitlines()]


def write_baskets(path, baskets):
    path.write_text("".join(",".join(basket) + "\n" for basket in baskets if basket))
    return path


@contextmanager
def start_stream_process(*arguments, **streams):
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE) | streams
    command = [sys.executable, "-m", "paras_db", "stream", *map(str, arguments)]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100", "LINES": "30"}
    # A background job inherits SIG_IGN for SIGINT.
    reset_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        command, bufsize=0, env=environment, preexec_fn=reset_sigint, **streams
    ) as child:
        try:
            yield child
        finally:
            child.kill()


def read_until(descriptor, pattern):
    text, deadline = "", time.monotonic() + TIMEOUT_SECONDS
    while not re.search(pattern, text):
        assert time.monotonic() < deadline, text[-3000:]
        assert select.select([descriptor], [], [], TIMEOUT_SECONDS)[0], text
        chunk = os.read(descriptor, 1 << 16)
        assert chunk, text
        text += chunk.decode(errors="replace")
    return text


@pytest.fixture
def terminal():
    import pty
    import termios

    controller, device = pty.openpty()
    initial_mode = termios.tcgetattr(device)
    yield controller, device
    assert termios.tcgetattr(device) == initial_mode
    os.close(controller)
    os.close(device)


def test_json_snapshots_match_the_python_stream(cli, examples):
    result = cli("stream", examples / "shop.csv", "--format", "json", "--every", 700, "--limit", 5)
    lines = parse_snapshots(result.out)
    assert [(line["state"], line["baskets"]) for line in lines] == [
        ("running", 700),
        ("running", 1400),
        ("finished", 2000),
    ]
    stream = paras_db.Stream()
    stream.add(examples / "shop.csv")
    stream.recount()
    assert [line["is_exact"] for line in lines] == [False, False, True]
    assert lines[-1]["rules"] == stream.rules(limit=5).to_pylist()
    assert lines[-1]["guaranteed_support"] == stream.guaranteed_support
    assert not os.listdir()


def test_every_snapshot_reports_a_lowered_cap(cli, examples):
    options = examples / "shop.csv", "--max-work", 100, "--every", 500, "--spool-mb", 0
    lines = parse_snapshots(cli("stream", *options, "--format", "json").out)
    assert len(lines) == 5
    assert all(line["length_cap"] and line["cap_lowered_at"] for line in lines)
    assert all("--max-work" in line["warnings"][0] for line in lines)
    assert not any(line["is_complete"] or line["is_exact"] for line in lines)
    assert cli("stream", *options).out.count("--max-work") == 5


def test_inexact_final_snapshot_names_the_flag_to_change(cli, examples):
    final = cli("stream", examples / "shop.csv", "--spool-mb", 0).out.splitlines()[-1]
    assert "--spool-mb" in final


def test_few_long_baskets_give_an_exact_empty_result(cli, tmp_path):
    rng = random.Random(0)
    clicks = [[f"p{page}" for page in rng.sample(range(400), 3)] for _ in range(3000)]
    clicks += [[f"p{page}" for page in range(300)]] * 4
    result = cli("stream", write_baskets(tmp_path / "in.csv", clicks), "--format", "json")
    final = parse_snapshots(result.out)[-1]
    assert (final["rules"], final["is_exact"], final["warnings"]) == ([], True, [])


@pytest.mark.slow
def test_final_table_of_real_data_has_exact_values(cli, real_data):
    result = cli("stream", real_data / "retail.dat", "--min-support", "0.5%", "--limit", 1)
    assert re.search(r"\{16011\} => \{16010\} +0.738 +97.3 +65.2 .*\nFinished", result.out)


def test_item_filters_apply_to_every_snapshot(cli, examples):
    filters = "--with-item", "bread", "--consequent", "milk", "--item-none", "caviar"
    lines = parse_snapshots(cli("stream", examples / "shop.csv", "--format", "json", *filters).out)
    rules = [rule for line in lines for rule in line["rules"]]
    assert rules
    assert all("milk" in rule["consequent"] for rule in rules)
    assert all("bread" in rule["antecedent"] + rule["consequent"] for rule in rules)
    assert lines[-1]["warnings"] == ['No item so far matches "caviar".']


def get_final_snapshot(cli, *arguments):
    result = cli("stream", *arguments, "--format", "json")
    assert result.code == 0, result.err
    final = parse_snapshots(result.out)[-1]
    return {name: value for name, value in final.items() if "second" not in name}


@pytest.fixture
def saved_run(cli, examples, tmp_path):
    """Two files with all of shop.csv, whose first 700 lines an earlier run saved to s.stream."""
    lines = (examples / "shop.csv").read_text().splitlines(keepends=True)
    first_path, second_path = tmp_path / "log.csv", tmp_path / "later.csv"
    first_path.write_text("".join(lines[:700]))
    result = cli("stream", first_path, *STATE_OPTION, "--min-support", "2%")
    assert "holds the baskets" in result.err
    first_path.write_text("".join(lines[:1500]))
    second_path.write_text("".join(lines[1500:]))
    return first_path, second_path


def test_restart_counts_only_the_new_baskets(cli, examples, saved_run):
    assert "Skipped the first 700 baskets" in cli("stream", saved_run[0], *STATE_OPTION).err
    expected = get_final_snapshot(cli, examples / "shop.csv", "--min-support", "2%")
    assert get_final_snapshot(cli, *saved_run, *STATE_OPTION) == expected
    assert get_final_snapshot(cli, *saved_run, *STATE_OPTION) == expected


@pytest.mark.slow
def test_restart_writes_an_index_of_all_baskets(cli, examples, saved_run):
    assert cli("stream", *saved_run, *STATE_OPTION, "--db", "s.duckdb", "--keep-baskets").code == 0
    assert_same_index("s.duckdb", examples / "shop.csv", min_support=0.02, min_confidence=0.5)


def test_restart_rejects_the_second_file_of_a_run_alone(cli, saved_run):
    cli("stream", *saved_run, *STATE_OPTION)
    assert cli("stream", saved_run[1], *STATE_OPTION).code == 2
    assert paras_db.Stream.load("s.stream").baskets == 2000


def test_restart_rejects_a_different_max_length(cli, saved_run):
    result = cli("stream", *saved_run, *STATE_OPTION, "--max-length", 2)
    assert result.code == 2
    assert "--max-length" in result.err


def test_restart_rejects_a_file_whose_start_changed(cli, saved_run):
    saved_run[0].write_text(saved_run[0].read_text().partition("\n")[2])
    assert cli("stream", *saved_run, *STATE_OPTION).code == 1
    assert paras_db.Stream.load("s.stream").baskets == 700


def test_state_does_not_overwrite_another_kind_of_file(cli, examples, tmp_path):
    other_file = write_baskets(tmp_path / "in.csv", [["a", "b"]])
    assert cli("stream", examples / "shop.csv", "--state", other_file).code == 1
    assert other_file.read_text() == "a,b\n"


@posix_only
@pytest.mark.slow
def test_partly_read_file_is_resumed_after_sigterm(cli, examples, tmp_path):
    options = examples / "shop.csv", "--state", tmp_path / "s.stream"
    with start_stream_process(*options, "--format", "json", "--rate", 100) as child:
        read_until(child.stdout.fileno(), "\n")
        assert cli("stream", *options).code == 75  # The state file is locked.
        child.terminate()
        assert child.wait(TIMEOUT_SECONDS) == 130
    assert 0 < paras_db.Stream.load(options[-1]).baskets < 2000
    assert get_final_snapshot(cli, *options) == get_final_snapshot(cli, options[0])
    assert os.listdir(tmp_path) == ["s.stream"]


@posix_only
@pytest.mark.slow
def test_piped_baskets_are_all_counted_after_a_restart(tmp_path):
    (tmp_path / "s.stream").touch()  # As mktemp leaves it.
    for total in (2, 4):
        with start_stream_process(
            "-", "--format", "json", "--state", tmp_path / "s.stream"
        ) as child:
            child.stdin.write(b"a,b\nb,a,c\n")
            read_until(child.stdout.fileno(), f'"baskets": {total}.*\n')
            child.send_signal(signal.SIGINT)
            assert child.wait(TIMEOUT_SECONDS) == 130
    assert paras_db.Stream.load(tmp_path / "s.stream").baskets == 4


def test_state_is_saved_periodically(cli, examples, monkeypatch):
    saved_counts = []
    monkeypatch.setattr("paras_db.cli.streaming.event_loop._SAVE_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(StreamEngine, "save", lambda stream, _: saved_counts.append(stream.baskets))
    cli("stream", examples / "shop.csv", "--state", "s.stream", "--every", 500)
    assert saved_counts[0] < saved_counts[-1] == 2000


def test_control_characters_are_escaped_in_tables_only(cli, tmp_path):
    source = write_baskets(tmp_path / "in.csv", [["\x1b[2J", "[bold]x\x9b"]] * 9)
    table = cli("stream", source, "--layout", "baskets").out
    assert r"{\x1b[2J} => {[bold]x\x9b}" in table
    final = parse_snapshots(cli("stream", source, "--layout", "baskets", "--format", "json").out)[
        -1
    ]
    assert final["rules"][0]["antecedent"] == ["\x1b[2J"]


@pytest.mark.parametrize(
    ("support", "options", "expected_note"),
    [
        ("0.04", [], "second pass"),
        pytest.param("0.02", ["--max-length", 3], "second pass", marks=pytest.mark.slow),
        pytest.param("0.004", [], "second pass", marks=pytest.mark.slow),
        pytest.param("0.0005", ["--max-length", 3], "afresh", marks=pytest.mark.slow),
        ("0.04", ["--max-work", 10], "afresh"),
    ],
)
def test_index_equals_that_of_ingest(cli, examples, support, options, expected_note):
    source = examples / "shop.csv"
    result = cli("stream", source, "--min-support", support, "--db", "s.duckdb", *options)
    assert result.code == 0
    assert expected_note in result.err
    cap = 3 if "--max-length" in options else None
    assert_same_index("s.duckdb", source, min_support=support, min_confidence=0.5, max_length=cap)


@pytest.mark.slow
def test_index_includes_an_itemset_that_phase_one_missed(cli, tmp_path):
    source = write_baskets(tmp_path / "in.csv", [["c"]] * 90 + [["a", "b", "d"]] * 10)
    assert cli("stream", source, "--min-support", 0.1, "--db", "s.duckdb").code == 0
    assert_same_index("s.duckdb", source, min_support=0.1, min_confidence=0.5)


@pytest.mark.slow
def test_index_of_real_data_is_built_by_phase_two(cli, real_data):
    source = real_data / "T10I4D100K.dat"
    floors = "--min-support", 0.001, "--min-confidence", 0.99
    assert "second pass" in cli("stream", source, *floors, "--db", "s.duckdb").err
    assert_same_index("s.duckdb", source, min_support=0.001, min_confidence=0.99)


def test_existing_index_is_rejected_before_input_is_read(cli, shop):
    result = cli("stream", "no-such-file.csv", "--db", shop.path)
    assert (result.code, result.out) == (1, "")
    assert "--force" in result.err


@pytest.mark.parametrize(
    ("arguments", "code", "expected_text"),
    [
        ([], 2, "--help"),
        (["missing.csv"], 1, "missing.csv"),
        (["x", "--min-support", "5"], 2, "5%"),
        (["x", "--force"], 2, "--db"),
        (["x", "--keep-baskets"], 2, "--db"),
        (["x", "--state", "a", "--db", "a"], 2, "--state"),
        (["x", "--db", ":memory:"], 2, "memory"),
        (["x", "--every", "0"], 2, "--every"),
    ],
)
def test_invalid_arguments_print_one_error_line(cli, arguments, code, expected_text):
    result = cli("stream", *arguments)
    (line,) = (line for line in result.err.splitlines() if "Compiling" not in line)
    assert (result.code, result.out) == (code, "")
    assert expected_text in line


def test_itemset_input_is_rejected(cli, examples):
    result = cli("stream", examples / "paper_lattice.csv", "--layout", "itemsets", "--baskets", 100)
    assert result.code == 2
    assert "ingest" in result.err


@pytest.mark.slow
def test_help_does_not_import_numba():
    script = "import sys, paras_db.cli as c; c.run(['stream', '-h']); print('numba' in sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "examples/shop.csv" in output
    assert output.endswith("False\n")


def test_keys_step_thresholds_to_round_values_within_range():
    stream = StreamEngine(0.012, 0.52)
    for keys, expected in [("sc", (0.01, 0.5)), ("SSCx", (0.02, 0.55)), ("SC" * 30, (1, 1))]:
        for key in keys:
            apply_key(stream, key)
        assert (stream.min_support, stream.min_confidence) == expected


@posix_only
@pytest.mark.slow
def test_interrupted_pipe_prints_a_stopped_snapshot_and_writes_no_index(tmp_path):
    with start_stream_process("-", "--format", "json", "--db", tmp_path / "s.duckdb") as child:
        for total in (2, 4):
            child.stdin.write(b"a,b\nb,a,c\n")
            read_until(child.stdout.fileno(), f'"baskets": {total}.*\n')
        child.send_signal(signal.SIGINT)
        assert child.wait(TIMEOUT_SECONDS) == 130
        assert parse_snapshots(child.stdout.read())[-1]["state"] == "stopped"
        assert b"was not written" in child.stderr.read()
    assert not os.listdir(tmp_path)


@posix_only
@pytest.mark.slow
def test_closed_stdout_ends_a_stream_that_waits_for_input():
    with start_stream_process("-", "--format", "json") as child:
        child.stdin.write(b"a,b\n")
        read_until(child.stdout.fileno(), "\n")
        child.stdout.close()
        child.stdin.write(b"a,b\n")
        assert child.wait(TIMEOUT_SECONDS) == 0
        assert b"Error" not in child.stderr.read()


@posix_only
@pytest.mark.slow
def test_keys_set_the_floors_of_an_index_from_standard_input(terminal, examples, tmp_path):
    controller, device = terminal
    lines = (examples / "shop.csv").read_bytes().splitlines(keepends=True)
    with start_stream_process(
        "-", "--min-support", "5%", "--db", tmp_path / "s.duckdb", stdout=device
    ) as child:
        child.stdin.write(b"".join(lines[:1900]))
        read_until(controller, "1,900 baskets")
        os.write(controller, b"\x1b[CssC")
        read_until(controller, "support 2%, confidence 55%")
        child.stdin.write(b"".join(lines[1900:]))
        child.stdin.close()
        read_until(controller, r"(?s)\?1049l.*Finished: 2,000")
        assert child.wait(TIMEOUT_SECONDS) == 0
    source = examples / "shop.csv"
    assert_same_index(tmp_path / "s.duckdb", source, min_support=0.02, min_confidence=0.55)


@posix_only
@pytest.mark.parametrize(("exit_cause", "code"), [("q", 1), ("kill", 130), ("bad input", 1)])
@pytest.mark.slow
def test_early_exit_restores_the_terminal_and_writes_no_file(terminal, tmp_path, exit_cause, code):
    controller, device = terminal
    with start_stream_process(
        "-", "--encoding", "utf-8", "--db", tmp_path / "s.duckdb", stdout=device
    ) as child:
        child.stdin.write(b"a,b\n")
        read_until(controller, "1 basket")
        if exit_cause == "q":
            os.write(controller, b"q")
        elif exit_cause == "kill":
            child.terminate()
        else:
            child.stdin.write(b"a,\xff\n")
        read_until(controller, r"(?s)\?25h.*\?1049l|\?1049l.*\?25h")
        assert child.wait(TIMEOUT_SECONDS) == code
        assert b"Traceback" not in child.stderr.read()
    assert not os.listdir(tmp_path)
