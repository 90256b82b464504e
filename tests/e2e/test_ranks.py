"""Jobs of several real processes, which meet on loopback or in namespaces that the test makes."""

import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess
import time
import uuid
from pathlib import Path

import pytest
from small_runs import losses, metrics, short_validation, train_command, weight_distance

ENDLESS = {"train_steps": 10**7, "report_every": 1000, "learning_rate": 0.01}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(condition, processes):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline and all(each.poll() is None for each in processes)
        time.sleep(0.05)


def finish(process, status):
    log = process.communicate(timeout=180)[1]
    assert process.returncode == status, log
    return log


def torchrun_variables(rank, job="job"):
    return {"RANK": rank, "WORLD_SIZE": 2, "TORCHELASTIC_RUN_ID": job}


@pytest.fixture
def start(programs, tmp_path):
    """Starts a program in the background, and kills it at the end of the test."""
    started = []

    def start_one(command, env=None, before=(), program="onmt"):
        process = subprocess.Popen(
            [*before, programs / program, *command],
            env=os.environ | {name: str(value) for name, value in (env or {}).items()},
            cwd=tmp_path,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        started.append(process)
        return process

    yield start_one
    for process in started:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        process.stderr.close()


@pytest.fixture
def loopback():
    """The options with which ranks meet on this machine."""
    return {"master_ip": "127.0.0.1", "master_port": free_port()}


@pytest.fixture
def two_nodes():
    """The commands that enter two network namespaces on one wire. The first is 10.7.0.1."""
    if shutil.which("ip") is None:
        pytest.skip("needs iproute2")
    names = [f"onmt-{uuid.uuid4().hex[:12]}" for _ in range(2)]

    def ip(arguments):
        subprocess.run(["ip", *arguments.split()], check=True, capture_output=True, text=True)

    with contextlib.ExitStack() as cleanup:
        for name in names:
            try:
                ip(f"netns add {name}")
            except subprocess.CalledProcessError as error:
                pytest.skip(f"cannot make a network namespace: {error.stderr}")
            cleanup.callback(ip, f"netns delete {name}")
        ip(f"-n {names[0]} link add wire type veth peer name wire netns {names[1]}")
        for host, name in enumerate(names, 1):
            ip(f"-n {name} address add 10.7.0.{host}/24 dev wire")
            ip(f"-n {name} link set wire up")
            ip(f"-n {name} link set lo up")
        yield [["ip", "netns", "exec", name] for name in names]


@pytest.fixture
def like_one_process(onmt, tmp_path):
    """The options of a two-rank run, and a check of it against one process that accumulates."""
    recipe = {"train_steps": 10} | short_validation(tmp_path)

    def check():
        onmt(*train_command("one", accum_count=2, **recipe))
        one, two = tmp_path / "one", tmp_path / "two"
        assert losses(one)[-1] < losses(one)[0] - 0.5
        assert losses(two) == pytest.approx(losses(one), abs=1e-4)
        assert losses(two, "valid") == pytest.approx(losses(one, "valid"), abs=1e-4)
        assert weight_distance(one, two) < 1e-4
        assert metrics(two)[-1]["flop"] == pytest.approx(metrics(one)[-1]["flop"], rel=0.05)

    return recipe, check


def test_two_nodes_train_like_one_process(two_nodes, start, like_one_process):
    recipe, check = like_one_process
    env = {"MASTER_ADDR": "10.7.0.1", "MASTER_PORT": 29500}
    ranks = [
        start(train_command("two", **recipe), env | torchrun_variables(rank), two_nodes[rank])
        for rank in (0, 1)
    ]
    for rank in ranks:
        assert "meeting the others at 10.7.0.1:29501" in finish(rank, 0)
    check()


def test_srun_tasks_meet_on_the_first_node(two_nodes, start, like_one_process):
    recipe, check = like_one_process
    step = {"SLURM_JOB_ID": 4711, "SLURM_STEP_ID": 0, "SLURM_STEP_NUM_TASKS": 2, "SLURM_LOCALID": 0}
    step |= {"SLURM_STEP_NODELIST": "10.7.0.[1-2]", "SLURM_STEP_TASKS_PER_NODE": "1(x2)"}
    step |= {"SLURM_PTY_PORT": 40001}  # inherited from salloc's shell
    ranks = [
        start(
            train_command("two", **recipe),
            step | {"SLURM_PROCID": rank, "SLURM_NODEID": rank},
            two_nodes[rank],
        )
        for rank in (0, 1)
    ]
    for rank in ranks:
        finish(rank, 0)
    check()


def test_a_batch_script_of_several_tasks_is_one_process(onmt):
    script = {"SLURM_JOB_ID": 4711, "SLURM_NTASKS": 2, "SLURM_PROCID": 0}
    assert "meeting" not in onmt(*train_command("m", train_steps=1), env=script).stderr


def test_the_shell_of_a_step_with_several_tasks_is_one_process(programs, tmp_path):
    shell = {"SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "2", "SLURM_PTY_PORT": "40001"}
    terminal, program_side = os.openpty()
    command = [programs / "onmt", *train_command("m", train_steps=1, timeout=1)]
    with open(terminal, "rb"), open(program_side, "rb") as stdin:
        result = subprocess.run(
            ["setsid", "--wait", "--ctty", *command],
            env=os.environ | shell,
            cwd=tmp_path,
            stdin=stdin,
            capture_output=True,
            check=True,
        )
    assert b"meeting" not in result.stderr


def test_mpirun_trains_like_one_process(start, loopback, like_one_process):
    if shutil.which("mpirun.openmpi") is None:
        pytest.skip("needs Open MPI")
    recipe, check = like_one_process
    mpirun = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
    mpirun += ["--mca", "oob_tcp_if_include", "lo", "--mca", "plm", "isolated", "-np", "2"]
    log = finish(start(train_command("two", **recipe, **loopback), before=mpirun), 0)
    assert "Rank 1 of 2" in log
    check()


def test_a_rank_that_mpirun_has_bound_says_so(start, loopback):
    if os.cpu_count() < 2:
        pytest.skip("needs two cores")
    core = min(os.sched_getaffinity(0))
    command = train_command("m", **loopback, train_steps=1, threads=None)
    job = {"OMPI_COMM_WORLD_SIZE": 2, "OMPI_COMM_WORLD_LOCAL_SIZE": 2}
    ranks = [
        start(command, job | {"OMPI_COMM_WORLD_RANK": rank}, ["taskset", "-c", str(core)])
        for rank in (0, 1)
    ]
    for rank in ranks:
        assert re.search(r"WARNING.* bound this process to 1 of .*--bind-to none", finish(rank, 0))


@pytest.mark.parametrize("victim", [0, 1])
@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP])
def test_a_lost_rank_is_named_and_the_run_continues(two_nodes, start, onmt, tmp_path, victim, blow):
    options = ENDLESS | {"save_checkpoint_steps": 20, "keep_checkpoint": 2, "timeout": 5}
    options |= {"master_ip": "10.7.0.1", "batch_size": None, "batch_type": None}
    options |= {"tokens_per_update": 100}
    command = train_command("m", **options)
    ranks = [start(command, torchrun_variables(rank), two_nodes[rank]) for rank in (0, 1)]
    wait_until((tmp_path / "m_last.safetensors").exists, ranks)
    ranks[victim].send_signal(blow)
    struck = time.monotonic()
    log = finish(ranks[1 - victim], 1)
    assert re.search(rf"ERROR.* rank {victim} \(cpu on \S+\) (has|is not resp)", log), log
    # Far below the default of 60 s, which leaves room for a loaded machine.
    assert time.monotonic() - struck < 45
    ranks[victim].kill()
    ranks[victim].wait()

    saved = max(int(path.stem.split("_")[-1]) for path in tmp_path.glob("m_step_*.safetensors"))
    log = onmt(*train_command("m", **options | {"train_steps": saved + 1})).stderr
    assert f"after step {saved}" in log and f"finished at step {saved + 1}" in log


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"learning_rate": 0.25}, "-learning_rate is '0.25' there and '0.5' on rank 0"),
        ({"train_src": "valid.en", "train_tgt": "valid.de"}, "rank 1 is turned away"),
    ],
)
def test_a_rank_with_other_options_or_data_is_turned_away(
    start, loopback, tmp_path, change, reason
):
    short_validation(tmp_path)
    ranks = [
        start(train_command("m", **loopback, **changes), torchrun_variables(rank))
        for rank, changes in enumerate(({}, change))
    ]
    for rank in ranks:
        assert reason in finish(rank, 2)
    assert not list(tmp_path.glob("m_*.*"))


def test_a_rank_of_another_job_is_turned_away_and_the_job_goes_on(start, loopback):
    command = train_command("m", **loopback, train_steps=1)
    first = start(command, torchrun_variables(0))
    assert "belongs to another job" in finish(start(command, torchrun_variables(1, "other")), 2)
    finish(start(command, torchrun_variables(1)), 0)
    assert "Turned a process away" in finish(first, 0)


def test_strangers_on_the_port_do_not_keep_the_ranks_apart(start, loopback):
    command = train_command("m", **loopback, train_steps=1)
    first = start(command, torchrun_variables(0))
    address = (loopback["master_ip"], loopback["master_port"])
    with contextlib.ExitStack() as strangers:

        def call(greeting):
            stranger = strangers.enter_context(socket.socket())
            return stranger.connect_ex(address) == 0 and stranger.send(greeting) == len(greeting)

        wait_until(lambda: call(b""), [first])
        assert call(b"GET / HTTP/1.1\r\n\r\n") and call(b"\x03\0\0\0abc") and call(b"\x09\0\0\0a")
        finish(start(command, torchrun_variables(1)), 0)
        finish(first, 0)


def test_ranks_roll_back_together_like_one_process(start, loopback, onmt, tmp_path):
    # Decay multiplies the weights by 1 - rate * 40: by -7, then -3, then -1, in which they stay.
    recipe = {"learning_rate": 0.2, "weight_decay": 40, "max_grad_norm": 1, "train_steps": 70}
    recipe |= {"save_checkpoint_steps": 0}
    command = train_command("two", **loopback, **recipe)
    logs = [finish(r, 0) for r in [start(command, torchrun_variables(rank)) for rank in (0, 1)]]
    alone = onmt(*train_command("one", accum_count=2, **recipe)).stderr
    assert "rollback 2 of" in logs[0] and "rollback 2 of" in alone and "rollback" not in logs[1]
    assert losses(tmp_path / "two") == pytest.approx(losses(tmp_path / "one"), rel=1e-3)


def test_ranks_go_back_to_a_checkpoint_and_give_up_together(start, loopback, onmt, tmp_path):
    def run_both(status, **changes):
        command = train_command("two", **loopback, save_checkpoint_steps=1, **changes)
        ranks = [start(command, torchrun_variables(rank)) for rank in (0, 1)]
        return [finish(rank, status) for rank in ranks]

    run_both(0, train_steps=3)
    logs = run_both(1, train_steps=12, learning_rate=1e30, max_rollbacks=1)
    assert "Rolling back to step 3" in logs[0]
    assert all("Lower -learning_rate" in log.splitlines()[-1] for log in logs)
    run_both(0, train_steps=6)
    onmt(*train_command("one", accum_count=2, train_steps=6))
    assert weight_distance(tmp_path / "one", tmp_path / "two") < 1e-4


def test_a_signal_to_one_rank_during_start_up_pauses_them_all(start, loopback, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    first = start(train_command("m", **loopback), torchrun_variables(0))
    second = start(train_command("m", **loopback, train_src="pipe"), torchrun_variables(1))
    with (tmp_path / "pipe").open("w"):
        second.send_signal(signal.SIGTERM)
        for rank in (first, second):
            assert "Paused before training began" in finish(rank, 75)


def test_a_rank_that_never_comes_is_named(onmt, loopback):
    command = train_command("m", **loopback, timeout=1)
    assert "rank 1 did not come" in onmt(*command, status=1, env=torchrun_variables(0)).stderr


@pytest.mark.usefixtures("vgpu")
def test_gpu_ranks_may_not_share_a_card(start, loopback):
    ranks = [
        start(train_command("m", **loopback, world_size=2, gpu_ranks=rank), program="onmt-vgpu")
        for rank in (0, 1)
    ]
    for rank in ranks:
        assert "ranks 0 and 1 would share the card GPU-" in finish(rank, 2)


@pytest.mark.usefixtures("vgpu")
def test_tasks_with_cards_of_their_own_use_them_all(start, loopback):
    command = train_command("m", **loopback, gpuid="all")
    env = {"ONMT_VGPU_DEVICES": 4, "LOCAL_WORLD_SIZE": 2}
    ranks = []
    for rank, cards in enumerate(("0,1", "2,3")):
        own = {"LOCAL_RANK": rank, "CUDA_VISIBLE_DEVICES": cards} | torchrun_variables(rank)
        ranks.append(start(command, env | own, program="onmt-vgpu"))
    # NCCL's stand-in cannot reach another process, so the job gets no further.
    logs = "".join(finish(rank, 1) for rank in ranks)
    assert len(set(re.findall(r"GPU \d: Virtual.* (GPU-\S+)", logs))) == 4


@pytest.mark.usefixtures("vgpu")
def test_processes_on_a_node_share_out_the_cards_and_fail_together(start, loopback):
    command = train_command("m", **loopback, gpuid="2,4")
    env = {"ONMT_VGPU_DEVICES": 4, "LOCAL_WORLD_SIZE": 2}
    ranks = [
        start(command, env | torchrun_variables(rank) | {"LOCAL_RANK": rank}, program="onmt-vgpu")
        for rank in (0, 1)
    ]
    # NCCL's stand-in cannot reach another process, so rank 0 is left waiting to connect.
    logs = [finish(rank, 1) for rank in ranks]
    assert [re.findall(r"GPU (\d): Virtual", log) for log in logs] == [["2"], ["4"]]
    assert re.search(r"rank 1 \(GPU-.* NCCL failed while connecting the cards", logs[0])


@pytest.mark.usefixtures("vgpu")
@pytest.mark.parametrize("gpuid", ["0", "1", "1,2"])
def test_one_process_opens_no_socket_of_its_own(start, tmp_path, gpuid):
    command = train_command("m", **ENDLESS, gpuid=gpuid, batch_size=1, save_checkpoint_steps=1)
    process = start(command, {"ONMT_VGPU_DEVICES": 2}, program="onmt-vgpu")
    wait_until((tmp_path / "m_last.safetensors").exists, [process])
    process.send_signal(signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)
    files = [os.readlink(link) for link in Path(f"/proc/{process.pid}/fd").iterdir()]
    assert any("m_metrics" in file for file in files)
    # The first three are inherited.
    assert not any(file.startswith("socket:") for file in files[3:])
