"""Among many C++ functions, only those that a report shows are named. That must not show."""

import shutil
from pathlib import Path

from harness import Case, calls, program, run

SOURCE = """
#include <stdexcept>
struct Key {};
namespace std { void own(Key) {} void own(int) {} }
void plain(Key) {}
void plain(const Key &, int) {}
static void mixed(Key) {}
void mixed(int) {}
namespace { void hidden(Key) {} void hidden(int) {} }
struct Box {
    Box(Key) {}
    Box(int) {}
    void get() {}
    void get() const {}
    __attribute__((abi_tag("new"))) void tagged(Key) {}
    void tagged(int) {}
    template <class T> void put(T) {}
    template <class T> void put(T, Key) {}
    void alone(Key) {}
};
int main(int count, char **) {
    struct Local { void run(Key) {} void run(int) {} } local;
    const Box fixed(1);
    Box box(Key{});
    if (count > 5) std::own(1), plain(Key(), 1), mixed(1), hidden(1), fixed.get(), box.tagged(1), box.put(1, Key());
    if (count > 5) local.run(1);
    std::own(Key()), plain(Key()), mixed(Key()), hidden(Key()), box.get(), box.tagged(Key()), box.put(1);
    box.alone(Key()), local.run(Key());
    try { throw std::runtime_error("long enough to be allocated"); } catch (const std::exception &) {}
}
"""


class Marks(Case):
    def test_a_function_that_is_known_by_its_name_is_marked(self):
        app = self.folder / "app"
        function = r'asm(".text; .type NAME, %function; NAME: .rept 8; nop; .endr; .size NAME, . - NAME");'
        source = "".join(function.replace("NAME", f"_Z5f{number:04}v") for number in range(2100)) + "int main() {}"
        built = run(program("musl-gcc"), "-xc", "-o", app, "-", input=source)
        self.assertEqual(built.returncode, 0, built.stderr)
        marked = [row["name"] for row in self.report("count", "app:*", "--", app)["inexact"]]
        self.assertIn("_start_c", marked)


class ManyNames(Case):
    def setUp(self):
        super().setUp()
        self.app = self.folder / "app"
        built = run(program("g++"), "-xc++", "-o", self.app, "-", f"-Wl,-rpath,{self.folder}", input=SOURCE)
        self.assertEqual(built.returncode, 0, built.stderr)

    def test_every_kind_of_overload_is_seen_though_only_one_is_called(self):
        expected = {
            "std::own(Key)",
            "plain(Key)",
            "mixed(Key)",
            "(anonymous namespace)::hidden(Key)",
            "Box::Box(Key)",
            "Box::get(void)",
            "Box::tagged(Key)",
            "Box::put<int>(int)",
            "Box::alone",
            "main::Local::run(Key)",
        }
        self.assertLessEqual(expected, set(calls(self.report("count", "*", "--", self.app))))

    def test_names_outlast_their_file(self):
        library = self.folder / "libstdc++.so.6"
        shutil.copy(Path(run(program("g++"), f"-print-file-name={library.name}").stdout.strip()), library)
        # To exclude by name, all have to be named at once.
        at_once = self.report("count", "libstdc++:*", "--exclude", "nothing", "--", self.app)
        late = self.report("count", "libstdc++:*", "--", program("sh"), "-c", f"{self.app}; : >{library}")
        self.assertEqual(calls(late)["std::runtime_error::runtime_error(char const*)"], 1)
        self.assertEqual(late["functions"], at_once["functions"])
