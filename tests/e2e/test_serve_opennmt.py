"""`onmt_server`: OpenNMT-py's flags, conf.json and routes, beside that program's own server."""

import json
import socket

import pytest
from conftest import SAMPLE
from lib.served import HOST, start_opennmt_py, wait_until
from serving import DOG, refusal, start

TRANSLATE = "/translator/translate"
EN_DE_OPT = {"src_lang": "en", "tgt_lang": "de"}


def write_config(folder, root, *models):
    config = folder / "conf.json"
    config.write_text(json.dumps({"models_root": str(root), "models": models}))
    return config


def close_to(reply):
    if not isinstance(reply, list) or not isinstance(reply[0], list):
        return reply
    return [
        [i | {"pred_score": pytest.approx(i["pred_score"], abs=1e-4)} for i in r] for r in reply
    ]


def test_replies_equal_those_of_the_real_server(shared, tmp_path):
    reference = shared / "data/opennmt-py-reference"
    lines = (reference / "src.txt").read_text().splitlines()
    pieces = {"type": "sentencepiece", "model": "spm.model"}
    model = {"model": "model.pt", "tokenizer": pieces}
    search = {"gpu": -1, "max_length": 100, "max_length_ratio": 0}
    params = {"sp_model_path": "spm.model", "spacer_annotate": True}
    words = {"type": "pyonmttok", "mode": "aggressive", "params": params}
    config = write_config(
        tmp_path,
        reference,
        model | {"id": 100, "load": True, "opt": search | {"beam_size": 5}},
        model | {"timeout": 600, "opt": search | {"beam_size": 3, "n_best": 2}},
        model | {"id": 7, "opt": search | {"beam_size": 1, "tgt_file_prefix": True}},
        model | {"id": 9, "opt": search | {"report_align": True}},
        model | {"id": 10, "opt": search | {"beam_size": 1}, "tokenizer": words},
        {"id": 8, "models": ["model.pt"] * 2, "opt": search | {"beam_size": 2}},
    )
    calls = [
        ("/translator/health",),
        ("/translator/models",),
        (TRANSLATE, [{"id": 100, "src": line} for line in lines]),
        (TRANSLATE, [{"src": f" \t{lines[0]}\n"}, {"src": ""}, {"src": lines[1], "id": 100}]),
        (TRANSLATE, json.dumps([{"src": "..."}]).encode(), {"Content-Type": "text/plain"}),
        (TRANSLATE, [{"id": 7, "src": lines[2], "ref": "zwei hunde"}]),
        (TRANSLATE, [{"id": 8, "src": "▁a ▁dog ▁runs ▁."}]),
        (TRANSLATE, [{"id": 10, "src": line} for line in [*lines[:9], "A man's 2,000 dogs!"]]),
        ("/translator/to_cpu/100",),
        ("/translator/unload_model/100",),
        ("/translator/unload_model/5",),
        ("/translator/models",),
        (TRANSLATE, [{"id": 100, "src": lines[3]}]),
        ("/translator/clone_model/5", {}),
    ]
    ours = start("--ip", HOST, "-m", config, program="onmt_server")
    with ours, start_opennmt_py(config, threads=1) as theirs:
        for call in calls:
            expected, reply = theirs(*call), ours(*call)
            assert (reply.status, reply.json) == (expected.status, close_to(expected.json)), call
        assert ours(TRANSLATE, b"[").status == theirs(TRANSLATE, b"[").status == 400
        # Its defects, as the guide lists them.
        aligned = (TRANSLATE, [{"id": 9, "src": lines[0]}])
        assert "error" in theirs(*aligned).json and ours(*aligned).json[0][0]["align"]
        for call in ((TRANSLATE, [{"id": 5, "src": "a"}]), ("/translator/clone_model/100", {})):
            assert (ours(*call).status, theirs(*call).status) == (200, 500), call
        blank = [server(TRANSLATE, [{"src": " "}]).json[0][0]["tgt"] for server in (ours, theirs)]
        assert blank == [" ", "  "]
        assert "▁dog" not in ours.log


@pytest.fixture(scope="module")
def server(sample_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    (folder / "available_models").mkdir()
    write_config(
        folder / "available_models",
        sample_model.parent,
        {"model": "m", "opt": {"beam_size": 2}},
        {"model": "m", "opt": {"report_align": True, "replace_unk": False}},
        {"model": "m", "opt": {}, "timeout": 0.1, "on_timeout": "unload"},
    )
    with start(program="onmt_server", cwd=folder) as running:
        yield running


def test_it_listens_on_loopback_and_mends_that_servers_defects(server):
    assert f"Listening on http://{HOST}:" in server.log and "-api_keys" not in server.log
    reply = server(TRANSLATE, [{"id": 9, "src": DOG}])
    assert (reply.status, reply.json) == (200, {"status": "error", "error": "No such model '9'"})
    assert server(TRANSLATE, [{"src": " "}]).json[0][0]["tgt"] == " "
    assert "no GPU" in server("/translator/to_gpu/0").json["error"]
    for body in ([], {}, [{"id": 0}], [{"src": 1}], [DOG]):
        assert server(TRANSLATE, body).status == 400


def test_alignments_are_those_of_translate_by_word(server, onmt, sample_model):
    def word_at(tokens, index):
        return " ".join(tokens.split()[: int(index) + 1]).count("▁") - 1

    line = "Sometimes the doctors need the smallest books."
    item = server(TRANSLATE, [{"id": 1, "src": line}]).json[0][0]
    options = ["-model", sample_model, "-report_align"]
    result = onmt("translate", *options, stdin=line)
    text, links = result.stdout.strip().split(" ||| ")
    source, target = onmt("tokenize", *options[:2], stdin=f"{line}\n{text}").stdout.splitlines()
    assert len(source.split()) > len(line.split())
    pairs = {tuple(map(word_at, (source, target), link.split("-"))) for link in links.split()}
    words = " ".join(f"{i}-{j}" for i, j in sorted(pairs))
    assert (item["tgt"], item["align"]) == (text, [words])
    scores = [pair.split("-") for pair in item["align_score"][0].split()]
    assert {int(word) for word, _ in scores} == set(range(len(text.split())))
    assert all(1 / len(source.split()) <= float(share) <= 1 for _, share in scores)


def test_an_idle_model_is_unloaded_and_comes_back(server):
    first = server(TRANSLATE, [{"id": 2, "src": DOG}]).json
    wait_until(lambda: not server("/translator/models").json[2]["loaded"])
    assert server(TRANSLATE, [{"id": 2, "src": DOG}]).json == first
    assert server.metric('onmt_model_loads_total{model="2"}') == 2


def test_a_clone_takes_search_options_and_nothing_else(server, onmt, sample_model, tmp_path):
    clone = server("/translator/clone_model/0", {"opt": {"n_best": 3}, "timeout": 50}).json
    assert (clone["status"], clone["model_id"]) == ("ok", 3)
    ranks = server(TRANSLATE, [{"id": 3, "src": DOG}]).json
    expected = onmt("translate", "-model", sample_model, "-n_best", 3, stdin=DOG).stdout
    assert [rank[0]["tgt"] for rank in ranks] == expected.splitlines()
    assert server.metric('onmt_model_loads_total{model="0"}') == 1

    with socket.create_server((HOST, 0)) as listener:
        url = f"http://{HOST}:{listener.getsockname()[1]}/model"
        names = ["models", "log_file", "output", "config", "phrase_table", "src_subword_model"]
        for name in [*names, "glossary", "adapter", "gpu"]:
            for value in (str(tmp_path / "file"), url):
                reply = server("/translator/clone_model/0", {"opt": {name: value}})
                assert "search options only" in refusal(reply)[1]
        listener.setblocking(False)
        pytest.raises(BlockingIOError, listener.accept)
    assert not (tmp_path / "file").exists()
    for opt in ({"beam_size": 10**6}, {"max_length": 10**6}, {"n_best": 9}, {"alpha": "x"}, 1):
        assert server("/translator/clone_model/0", {"opt": opt}).json["status"] == "error"
    assert len(server("/translator/models").json) == 4


def test_the_older_flag_and_another_root(sample_model, tmp_path):
    config = write_config(tmp_path, sample_model.parent, {"model": "m", "opt": {}})
    with start("--config", config, "--url_root", "/", "-d", program="onmt_server") as server:
        assert server("/translate", [{"src": DOG}]).json[0][0]["src"] == DOG
        assert "LibreTranslate's clients and the page cannot translate" in server.log
        assert "Route /translate: 200" in server.log and "dog" not in server.log


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"preprocess": ["a.b"]}, 'model 1: "preprocess" is not supported'),
        ({"model": "absent.pt"}, "absent.pt"),
        ({"model": str(SAMPLE / "test.en")}, "model 1: "),
        ({"opt": {"beam_sise": 2}}, "beam_size"),
        ({"opt": {"beam_size": 2, "n_best": 3}}, "-n_best"),
        ({"tokenizer": {"type": "moses"}}, '"sentencepiece" or "pyonmttok"'),
        ({"tokenizer": "spm.model"}, '"sentencepiece" or "pyonmttok"'),
        ({"on_timeout": "sleep"}, '"on_timeout" must be'),
        ({"opt": {"glossary": "absent.tsv"}}, "absent.tsv"),
        ({"opt": {"replace_unk": True, "phrase_table": "absent.txt"}}, "absent.txt"),
        ({"opt": {"protect_pattern": "("}}, "-protect_pattern"),
        ({"id": 1.5}, '"id" must be a whole number'),
        ({"load": "yes"}, '"load" must be true or false'),
    ],
)
def test_a_wrong_config_is_refused_at_the_start(program, sample_model, tmp_path, entry, message):
    config = write_config(tmp_path, sample_model.parent, {"model": "m", "opt": {}} | entry)
    log = program("onmt_server")("-m", config, "--port", 0, status=2, timeout=60).stderr
    assert message in log and "conf.json" in log and "Listening" not in log


def test_what_a_config_says_in_vain_is_named(program, sample_model, tmp_path):
    models = [{"model": str(sample_model), "opt": {"train_steps": 5} | EN_DE_OPT}] * 2
    config = tmp_path / "conf.json"
    config.write_text(json.dumps({"model_root": ".", "models": models}))
    with start("-m", config) as server:
        assert '"model_root" has no effect' in server.log
        assert "model 1: -train_steps has no effect" in server.log
        assert "Model 1 has the languages of model 0" in server.log
    config.write_text('{"models": [\n{"model": "m"},\n]}')
    assert "on line 3" in program("onmt_server")("-m", config, "--port", 0, status=2).stderr
