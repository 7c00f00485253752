"""Which encoding some bytes are taken to have. `scripts/bench contents` measures this on real translations."""

import pytest

from vfs_mcp.content.encoding import UTF8, Encoding, decoded, detect, detect_unmarked, unmarked_utf16
from vfs_mcp.content.kinds import kind_of

JAPANESE = "// ファイルを開いて、最初の行を表示します\n// 見つからない場合は何もしません\n"
RUSSIAN = "// Открывает файл и печатает первую строку\n// Если файла нет, ничего не делает\n"
CHINESE = "// 打开文件，然后显示第一行\n// 如果没有找到文件，就什么也不做\n"
KOREAN = "// 파일을 열고 첫 번째 줄을 표시합니다\n// 파일이 없으면 아무 일도 하지 않습니다\n"
GREEK = "// Ανοίγει το αρχείο και τυπώνει την πρώτη γραμμή\n"
SAMPLES = {
    "cp932": JAPANESE,
    "euc_jp": JAPANESE,
    "gbk": CHINESE,
    "cp950": "// 開啟檔案，然後顯示第一行\n// 如果沒有找到檔案，就什麼也不做\n",
    "cp949": KOREAN,
    "cp1251": RUSSIAN,
    "koi8-r": RUSSIAN,
    "cp1253": GREEK,
    "cp1250": "// Otevře soubor a vypíše první řádek\n// Když soubor chybí, nedělá vůbec nic a skončí\n",
}


@pytest.mark.parametrize("codec", SAMPLES)
def test_legacy_encodings_are_told_apart(codec):
    found = detect(f"int a;\n{SAMPLES[codec]}".encode(codec))
    assert (found.decode(SAMPLES[codec].encode(codec)), found.guessed) == (SAMPLES[codec], True)


@pytest.mark.parametrize(
    "text",
    [
        "café\n",
        "“Größe” – © 2020\n",
        "José Müller,1\nÅse Sørensen,2\nJoão Gonçalves,3\nBjörk Guðmundsdóttir,4\nNiccolò Peña,5\nŠkoda,6\n",
    ],
)
def test_western_text_reads_right(text):
    assert decoded(text.encode("cp1252")) == text


def test_text_outside_ascii_counts_however_late_it_comes_and_in_a_coloured_log():
    for start in ("int a;\n" * 50_000, "\x1b[31mFAILED\x1b[0m\n" * 20):
        assert decoded((start + RUSSIAN).encode("cp1251")) == start + RUSSIAN


@pytest.mark.parametrize("text", ["é\n", "naïve café\n", JAPANESE, RUSSIAN])
@pytest.mark.parametrize("stray", [b"\xff\xfe\n", b"caf\xe9 r\xe9sum\xe9\n", b"\x93quoted\x94\n", b"\xe6\x97"])
def test_utf8_with_stray_bytes_stays_utf8(text, stray):
    assert detect(text.encode() + stray) == UTF8


def test_a_sequence_that_is_valid_utf8_by_chance_does_not_decide():
    data = "// 没有找到一个要显示的文件\n".encode("gbk")
    assert not data.decode("utf-8", "ignore").isascii()
    assert detect(data).codec == "gb18030"


def test_the_operators_encoding_comes_after_a_bom_and_valid_utf8():
    default = Encoding("cp1251")
    assert detect("да".encode("cp1251"), default) == default
    assert detect("да".encode(), default) == detect(b"ascii", default) == UTF8
    assert detect("да".encode("utf-16"), default).unit == 2


def test_the_operators_encoding_is_not_forced_on_bytes_that_it_cannot_read():
    assert decoded(b"caf\xe9\n", Encoding("cp932")) == "café\n"


def test_a_character_may_straddle_two_chunks():
    data = JAPANESE.encode()
    assert all(detect_unmarked([data[:at], data[at:]], Encoding("cp1251")) == UTF8 for at in range(len(data)))


@pytest.mark.parametrize("codec", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("text", ["a = 1\n", JAPANESE, RUSSIAN, CHINESE, KOREAN, GREEK, "שלום עולם\n"])
def test_utf16_with_no_bom_is_recognised(text, codec):
    assert (kind_of(text.encode(codec)), unmarked_utf16(text.encode(codec))) == ("unmarked_utf16", codec)


@pytest.mark.parametrize(
    "data", [b"\0pin", b"Foo\0", b"name,city\nWidget\0,Leeds\n", b"a.txt\0b.txt\0", bytes(range(256))]
)
def test_other_bytes_with_a_nul_are_binary(data):
    assert kind_of(data) == "binary"
