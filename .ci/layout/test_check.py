"""The layout check, on small made-up crates."""

import tempfile
import unittest
from pathlib import Path

from check import faults_in, stated_orders


def faults_of(files: dict[str, str], layers: str = "other a") -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        crate = Path(folder) / "demo"
        for name, text in {"lib.rs": "", **files}.items():
            file = crate / "src" / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
        return faults_in(crate, stated_orders(f"```layers\n{layers}\n```"))


class Circles(unittest.TestCase):
    def test_a_circle_is_found_however_the_import_is_written(self) -> None:
        for text in [
            "use crate::a::A;",
            "use super::a::A as Other;",
            "use crate::{c::C, a::{self, A}};",
            "use super::a::*;",
            "fn f() { crate::a::g(); }",
            "fn f(_: Vec<crate::a::A>) {}",
            "fn f() { crate::a::A::<u8>::new(); }",
            'fn f() { println!("{}", crate::a::NAME); }',
            "fn f() { if let Some(x) = y && x > 0 { use crate::a::A; } }",
            "mod inner { use super::super::a::A; }",
        ]:
            with self.subTest(text):
                [fault] = faults_of({"a.rs": "use crate::b::B;", "b.rs": text, "c.rs": ""})
                self.assertRegex(fault, r"a circle: .*b imports a at .*b\.rs:1")

    def test_comments_strings_and_tests_import_nothing(self) -> None:
        for text in [
            "/// See [`crate::a::A`].\nfn f() {}",
            'const TEXT: &str = "crate::a::A";',
            "#[cfg(test)]\nmod tests { use crate::a::A; }",
            "pub(in crate::a) fn f() {}",
        ]:
            with self.subTest(text):
                self.assertEqual(faults_of({"a.rs": "use crate::b::B;", "b.rs": text}), [])

    def test_an_import_through_the_root_is_a_circle(self) -> None:
        [fault] = faults_of({"lib.rs": "pub use a::A; pub use b::B;", "a.rs": "use crate::B;", "b.rs": ""})
        self.assertIn("a imports the folder's own file", fault)

    def test_a_circle_between_folders_is_found_though_no_files_form_one(self) -> None:
        files = {"a/mod.rs": "", "a/x.rs": "use crate::b::B;", "a/y.rs": "", "b.rs": "use crate::a::y::Y;"}
        [fault] = faults_of(files)
        self.assertIn("a circle", fault)


class Order(unittest.TestCase):
    def test_only_lower_layers_may_be_imported(self) -> None:
        layers = "demo low < left | right"
        empty = {"low.rs": "", "left.rs": "", "right.rs": ""}
        self.assertEqual(faults_of({**empty, "left.rs": "use crate::low::L;"}, layers), [])
        [upwards] = faults_of({**empty, "low.rs": "use crate::left::L;"}, layers)
        self.assertIn("low must not import left", upwards)
        [sideways] = faults_of({**empty, "right.rs": "use crate::left::L;"}, layers)
        self.assertIn("right must not import left", sideways)

    def test_the_order_names_just_the_modules_that_exist(self) -> None:
        faults = faults_of({"a/mod.rs": "", "a/low.rs": "", "a/loose.rs": ""}, "demo/a low < gone")
        self.assertEqual(faults[0], "demo/a: loose has no place in the stated order")
        self.assertEqual(faults[1:], ["demo/a: gone is in the stated order, but does not exist"])
