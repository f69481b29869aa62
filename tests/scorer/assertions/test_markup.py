import pytest

from tests.support.assertions import get_matched_text, get_status, run_assertion


@pytest.mark.parametrize(
    ("answer", "should_pass"),
    [
        ('\n<?xml version="1.0" encoding="UTF-16"?><größe>é</größe>\n', True),
        ("<!-- c --><a><![CDATA[<b>]]></a>", True),
        ("<a/><b/>", False),
        ("<a>R&D</a>", False),
        ("<a b=1/>", False),
        ("<a/> Done.", False),
        ("plain", False),
    ],
)
def test_xml_must_be_well_formed(answer, should_pass):
    assert run_assertion("is-xml", answer)["passed"] is should_pass


def test_xml_tags_match_with_or_without_their_namespace():
    answer = '<s:a xmlns:s="urn:s" xmlns="urn:d"><!-- c --><b><s:c/></b></s:a>'
    assert get_status("is-xml", answer, root_tag="s:a", required_tags=["a", "b", "c"]) == "passed"
    assert get_status("is-xml", answer, root_tag="b") == "failed"
    assert run_assertion("is-xml", answer, required_tags=["b", "d"])["details"]["missing"] == ["d"]


def test_xml_reads_no_file_and_expands_no_entity(tmp_path):
    (tmp_path / "e.xml").write_text("<leak/>")
    answer = f'<!DOCTYPE a [<!ENTITY e SYSTEM "{(tmp_path / "e.xml").as_uri()}">]><a>&e;</a>'
    assert run_assertion("is-xml", answer, required_tags=["leak"])["details"]["missing"] == ["leak"]
    laughs = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
    assert get_status("is-xml", f'<!DOCTYPE a [<!ENTITY e0 "ha">{laughs}]><a>&e10;</a>') == "failed"


def test_embedded_xml_is_found_among_stray_tags():
    xml = '<a t="x>y"><a/><![CDATA[</a>]]></a>'
    assert get_matched_text("contains-xml", f"If 1 < 2, use <a> as in {xml} or <b/>.") == [xml]
    assert get_matched_text("contains-xml", "<x/> <y><z>1</z></y>", root_tag="z") == ["<z>1</z>"]
    assert get_status("contains-xml", "List<String> and <a><b></a></b>") == "failed"


@pytest.mark.parametrize(
    ("answer", "should_pass"),
    [
        ("<!DOCTYPE html>\n<html><head><title>t</title></head><body>x</body></html>\n", True),
        ("<UL><li>one<li>two</UL>", True),
        ("<video><source src=a.mp4></video><my-card>x</my-card>", True),
        ("<script>if (a<b) x('<div>')</script>", True),
        ("<img src='a.png'/>", True),
        ("<svg><path d='M0'/></svg>", True),
        ("<div><span>x</div>", False),
        ("<div>x</div></div>", False),
        ("<script>cut <b>", False),
        ("<parcel>7</parcel>", False),
        ('<?xml version="1.0"?><title>x</title>', False),
        ("Here: <b>x</b>", False),
    ],
)
def test_html_must_be_complete(answer, should_pass):
    assert run_assertion("is-html", answer)["passed"] is should_pass


@pytest.mark.parametrize(
    ("answer", "should_pass"),
    [
        ("one<br>two", True),
        ("See <img src=x onerror=go()>", True),
        ("A <B>bold</B> word", True),
        ("Go <script>alert(1)", True),
        ("<x-y onclick=go()>Here</x-y>", True),
        ("<marquee>Sale</marquee>", True),
        ("Write to <a@b.example>", False),
        ("Pass <input> and <title> to Vec<u8>", False),
        ("<think>x</think> 1 < 2 &amp; 3 > 2", False),
    ],
)
def test_angle_brackets_alone_are_not_html(answer, should_pass):
    assert run_assertion("contains-html", answer)["passed"] is should_pass


def test_html_tags_that_the_parser_supplies_do_not_count():
    entry = run_assertion("is-html", "<b>x</b><!-- <i> -->", required_tags=["B", "body", "i"])
    assert entry["details"]["missing"] == ["body", "i"]


@pytest.mark.parametrize("type_name", ["is-xml", "contains-xml", "is-html", "contains-html"])
def test_markup_past_a_limit_is_an_error(type_name):
    assert "nested" in run_assertion(type_name, "<div>" * 300 + "</div>" * 300)["error"]
    assert "1,000,000" in run_assertion(type_name, f"<b>{'x' * 10**6}</b>")["error"]
