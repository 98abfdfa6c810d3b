"""Common sense from WordNet, word vectors and the user's table, through the command."""

import numpy as np
import pytest

from mmvisreason.cli import main
from mmvisreason.errors import InputError
from mmvisreason.knowledge import read_graph
from tests.knowledge.support import graph_of, links, write_coco

# Synonyms, the parent and the whole of each synset. A word's first sense is its commonest.
SYNSETS = {
    "thing": ("physical_entity", None, None),
    "animal": ("animal", "thing", None),
    "rodent": ("rodent", "animal", None),
    "mouse": ("mouse", "rodent", None),
    "device": ("device electronic_device", "thing", None),
    "pointer": ("mouse computer_mouse", "device", None),
    "vehicle": ("wheeled_vehicle", "thing", None),
    "idea": ("car", None, None),
    "car": ("car auto", "vehicle", None),
    "wheel": ("wheel", "device", "vehicle"),
    "person": ("person", "animal", None),
    "proctor": ("monitor", "person", None),
    "screen": ("monitor", "device", None),
}


@pytest.fixture
def wordnet(tmp_path):
    offsets = {key: f"{number:08}" for number, key in enumerate(SYNSETS)}
    data, senses = ["  1 A licence."], {}
    for key, (words, parent, whole) in SYNSETS.items():
        lemmas = [f"{word} 0" for word in words.split()]
        arrows = [f"{s} {offsets[to]} n 0000" for s, to in (("@", parent), ("#p", whole)) if to]
        fields = [offsets[key], "03 n", f"{len(lemmas):02x}", *lemmas, f"{len(arrows):03}", *arrows]
        data.append(" ".join([*fields, "| a gloss"]))
        for word in words.split():
            senses.setdefault(word, []).append(offsets[key])
    index = [f"{word} n {len(own)} 1 @ 1 0 {' '.join(own)}  " for word, own in senses.items()]
    (tmp_path / "data.noun").write_text("\n".join(data))
    (tmp_path / "index.noun").write_text("\n".join(index))
    return tmp_path


@pytest.mark.parametrize(
    ("category", "kind"),
    [
        (dict(name="mouse"), "animal"),
        (dict(name="mice"), "animal"),
        (dict(name="mouse", supercategory="electronic"), "device"),
        (dict(name="mouse", wordnet_name="mouse, computer mouse"), "device"),
        (dict(name="mouse.n.02"), "device"),
        (dict(name="monitors"), "device"),
    ],
)
def test_the_datas_own_sense_is_preferred(wordnet, category, kind):
    graph = graph_of(wordnet, [category, "animal", "device", "no noun"], wordnet=wordnet)
    assert links(graph, "is-kind-of") == {(category["name"], kind): 1}


def test_a_whole_inherits_parts(wordnet):
    graph = graph_of(wordnet, ["wheel", "car", "mouse"], wordnet=wordnet)
    assert links(graph, "is-part-of (inverse)") == {("car", "wheel"): 1}


def test_a_wrong_wordnet_folder_is_refused(wordnet):
    (wordnet / "data.noun").write_text("00000000 03")
    with pytest.raises(InputError, match="is damaged"):
        graph_of(wordnet, ["car"], wordnet=wordnet)
    with pytest.raises(InputError, match=r"holds index\.noun"):
        graph_of(wordnet, ["car"], wordnet=wordnet / "absent")


@pytest.mark.parametrize("start", ["", "4 2\n", "\ufeff"], ids=["GloVe", "fastText", "BOM"])
def test_a_vector_is_the_unit_mean_of_its_words(tmp_path, start):
    path = tmp_path / "words.vec"
    path.write_text(f"{start}tea 3 0 \r\ncup of 1 1\ncup 0 4\nParis -1 0\n", encoding="utf-8")
    graph = graph_of(tmp_path, ["Tea cup", "tea_cup.n.01", "Paris", "zzz"], vectors=path)
    assert graph.vectors[:3] == pytest.approx(np.array([[0.6, 0.8], [0.6, 0.8], [-1, 0]]))
    assert np.linalg.norm(graph.vectors[3]) == pytest.approx(1)
    assert set(links(graph, "similarity")) == {
        ("Tea cup", "tea_cup.n.01"),
        ("tea_cup.n.01", "Tea cup"),
    }


def test_similarity_is_five_neighbours_both_ways_without_plurals(tmp_path):
    names = ["car", "cars", *(f"w{n}" for n in range(20))]
    table = np.random.default_rng(0).random((22, 6))
    table[1] = table[0]
    table /= np.linalg.norm(table, axis=1, keepdims=True)
    table[1, 0] += 0.01
    table[1] /= np.linalg.norm(table[1])
    rows = [" ".join([name, *map(str, row)]) for name, row in zip(names, table, strict=True)]
    (tmp_path / "words.txt").write_text("\n".join(rows))
    expected = set()
    for own in range(22):
        others = [other for other in range(22) if other != own and {own, other} != {0, 1}]
        for other in sorted(others, key=lambda other: -table[own] @ table[other])[:5]:
            expected |= {(names[own], names[other]), (names[other], names[own])}
    assert (
        set(links(graph_of(tmp_path, names, vectors=tmp_path / "words.txt"), "similarity"))
        == expected
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [("cat 1 2\ndog 1", "line 2"), ("cat 1 nan", "line 1"), ("Katze 1 2", "no word of 2")],
)
def test_bad_vectors_are_refused(tmp_path, text, message):
    (tmp_path / "words.vec").write_text(text)
    with pytest.raises(InputError, match=message):
        graph_of(tmp_path, ["cat", "dog"], vectors=tmp_path / "words.vec")


def own_edges(folder, text):
    (folder / "edges.csv").write_text(text, encoding="utf-8")
    return graph_of(folder, ["cup", "table", "shelf, wall"], edges=folder / "edges.csv")


@pytest.mark.parametrize(
    "text",
    [
        'subject,relation,object,weight\ncup,on,table,3\ncup,on,"shelf, wall",\n',
        "\ufeffMy edges\r\n\r\nObject;Subject;Relation;Weight;Note\r\n"
        "Table; cup ;ON;3;x\r\n;;;;\r\nshelf, wall;cup;on",
        "subject\trelation\tobject\n" + "cup\ton\ttable\n" * 3 + "cup\ton\tshelf, wall",
    ],
)
def test_a_table_as_users_save_it(tmp_path, text):
    graph = own_edges(tmp_path, text)
    assert links(graph, "on") == {("cup", "table"): 0.75, ("cup", "shelf, wall"): 0.25}
    assert links(graph, "on (inverse)") == {("table", "cup"): 1, ("shelf, wall", "cup"): 1}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("cup,on,tabel", "line 2: 'tabel' is no class"),
        ("cup,,table", "line 2 has no relation"),
        ("cup,on,table,-1", "line 2: the weight is '-1'"),
        ("cup,on,table,0,5", "line 2: more cells"),
        ("cup,on\x1b,table", "line 2: the relation"),
        ("subject,relation,object,count\ncup,on,table,3", "line 3 has a number under 'count'"),
        ("subject,relation,object,weight,Weight", "two columns are named weight"),
        ("", "has no edge"),
    ],
)
def test_a_bad_row_is_named(tmp_path, row, message):
    with pytest.raises(InputError, match=message):
        own_edges(tmp_path, f"subject,relation,object,weight\n{row}")


def test_the_command_joins_all_sources_for_the_chosen_classes(wordnet, monkeypatch, capsys):
    monkeypatch.chdir(wordnet)
    write_coco(wordnet / "train.json", ["car", "road", "sky", "wheel"], [["car"]])
    (wordnet / "classes.txt").write_text("wheel\nroad\ncar\n")
    (wordnet / "words.vec").write_text("car 1 1\nwheel 1 0\nroad 0 1\n")
    (wordnet / "own.csv").write_text("subject,relation,object\ncar,on,road\nsky,over,road\n")
    command = ["prepare", "graph", "train.json", "--classes", "classes.txt", "--wordnet", "."]
    command += ["--vectors", "words.vec", "--edges", "own.csv"]
    assert main(command) == main(command) == 0
    graph = read_graph("graph.json")
    assert graph.classes == ["wheel", "road", "car"]
    assert graph.edge_types == [
        "is-part-of",
        "is-part-of (inverse)",
        "on",
        "on (inverse)",
        "similarity",
    ]
    assert main([*command, "--out", "own.csv"]) == 2
    assert "own.csv would be replaced" in capsys.readouterr().err
    (wordnet / "classes.txt").write_text("car\nweel\n")
    assert main(command) == 2
    assert "Did you mean 'wheel'" in capsys.readouterr().err
