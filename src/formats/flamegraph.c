#include "formats/flamegraph.h"

#include <inttypes.h>

#define WIDTH 1200
#define MARGIN 10
#define ROW 17
#define TOP 44
#define DEPTH_MAX 512
#define LETTER_TENTHS 73  /* of a pixel, in the font below */
#define NARROWEST 20000.0 /* boxes under this share of the whole are left out */

static const char script[] =
	"<script><![CDATA[\n"
	"const boxes = [...document.querySelectorAll('g')], hint = document.getElementById('hint');\n"
	"const nameOf = box => box.firstChild.textContent.replace(/^(.*) \\(\\d.*%\\)$/s, '$1');\n"
	"function zoom(to) {\n"
	"  const from = +to.dataset.x, scale = 1180 / (+to.dataset.w || 1);\n"
	"  for (const box of boxes) {\n"
	"    const [, rect, text] = box.children, left = Math.max((box.dataset.x - from) * scale, 0);\n"
	"    const width = Math.min((+box.dataset.x + +box.dataset.w - from) * scale, 1180) - left;\n"
	"    const name = nameOf(box), room = Math.floor((width - 6) / 7.3);\n"
	"    box.style.display = width > 0.01 ? '' : 'none';\n"
	"    rect.setAttribute('x', 10 + left);\n"
	"    rect.setAttribute('width', Math.max(width, 0));\n"
	"    text.setAttribute('x', 13 + left);\n"
	"    text.textContent = room < 3 ? '' : name.length > room ? name.slice(0, room - 2) + '..' : name;\n"
	"  }\n"
	"}\n"
	"// A box comes before those above it, so a match within a match is not counted again.\n"
	"function search(words) {\n"
	"  let covered = 0, end = 0;\n"
	"  for (const box of boxes.slice(1)) {\n"
	"    const matches = words != '' && nameOf(box).toLowerCase().includes(words.toLowerCase());\n"
	"    box.classList.toggle('match', matches);\n"
	"    if (matches && +box.dataset.x >= end) {\n"
	"      covered += +box.dataset.w;\n"
	"      end = +box.dataset.x + +box.dataset.w;\n"
	"    }\n"
	"  }\n"
	"  hint.textContent = !words ? 'click a box to zoom' : !covered ? 'no match' :\n"
	"    (100 * covered / boxes[0].dataset.w).toFixed(1) + '% matched';\n"
	"}\n"
	"const holder = document.createElementNS('http://www.w3.org/2000/svg', 'foreignObject');\n"
	"const field = holder.appendChild(document.createElementNS('http://www.w3.org/1999/xhtml', 'input'));\n"
	"for (const [name, value] of Object.entries({x: 990, y: 7, width: 200, height: 26}))\n"
	"  holder.setAttribute(name, value);\n"
	"field.placeholder = 'search (press /)';\n"
	"field.style.cssText = 'box-sizing:border-box;width:200px;height:24px;font:12px monospace';\n"
	"field.oninput = () => search(field.value);\n"
	"document.documentElement.appendChild(holder);\n"
	"hint.setAttribute('x', 980);\n"
	"search('');\n"
	"for (const box of boxes) box.onclick = () => zoom(box);\n"
	"addEventListener('keydown', event => {\n"
	"  if (event.key == 'Escape') {\n"
	"    search(field.value = '');\n"
	"    zoom(boxes[0]);\n"
	"  } else if (event.key == '/' && document.activeElement != field) {\n"
	"    event.preventDefault();\n"
	"    field.focus();\n"
	"  }\n"
	"});\n"
	"]]></script>\n";

struct graph {
	const struct calltree *tree;
	struct out *out;
	uint64_t whole;
	size_t height;
	bool is_time;
};

static bool is_shown(const struct graph *graph, uint32_t node, size_t depth)
{
	return depth <= DEPTH_MAX &&
	       (double)calltree_node(graph->tree, node)->total * NARROWEST >= (double)graph->whole;
}

/* Lengths are in tenths of a pixel, and printed as integers, which no locale changes. */
static unsigned tenths(const struct graph *graph, uint64_t weight)
{
	return (unsigned)((double)weight / (double)graph->whole * (WIDTH - 2 * MARGIN) * 10 + 0.5);
}

/* A name that is too long is cut between two characters. */
static void print_label(struct out *out, const char *name, size_t room)
{
	size_t size = strlen(name) > room ? room - 2 : strlen(name);

	while (size && (name[size] & 0xc0) == 0x80)
		size--;
	out_escaped(out, AS_XML, name, size);
	out_text(out, name[size] ? ".." : "");
}

static void print_box(const struct graph *graph, uint32_t at, uint64_t start, size_t depth)
{
	const struct call_node *node = calltree_node(graph->tree, at);
	const char *name = at ? calltree_text(graph->tree, node->name) : "all";
	unsigned x = 10 * MARGIN + tenths(graph, start), width = tenths(graph, node->total);
	unsigned hash = hash_word(hash_bytes(HASH_SEED, name, strlen(name)));
	unsigned share = (unsigned)((double)node->total / (double)graph->whole * 1000 + 0.5);
	size_t y = graph->height - MARGIN - (depth + 1) * ROW, room = width > 60 ? (width - 60) / LETTER_TENTHS : 0;
	struct out *out = graph->out;

	out_printf(out, "<g data-x=\"%" PRIu64 "\" data-w=\"%" PRIu64 "\"><title>", start, node->total);
	out_name(out, AS_XML, name);
	out_printf(out, " (");
	if (graph->is_time) {
		out_duration(out, 0, (double)node->total);
	} else {
		out_printf(out, "%" PRIu64 " ", node->total);
		out_name(out, AS_XML, graph->tree->unit ?: (node->total == 1 ? "call" : "calls"));
	}
	out_printf(out,
		   ", %u.%u%%)</title><rect x=\"%u.%u\" y=\"%zu\" width=\"%u.%u\" height=\"%d\" rx=\"2\" "
		   "fill=\"rgb(%u,%u,%u)\"/>",
		   share / 10, share % 10, x / 10, x % 10, y, width / 10, width % 10, ROW - 1, 225 + hash % 31,
		   120 + hash / 31 % 100, 50 + hash / 3100 % 50);
	out_printf(out, "<text x=\"%u\" y=\"%zu\">", x / 10 + 3, y + 12);
	if (room >= 3)
		print_label(out, name, room);
	out_printf(out, "</text></g>\n");
	out_flush_if_full(out);
}

void calltree_print_svg(const struct calltree *tree, struct out *out, const char *title, bool is_time)
{
	struct graph graph = {tree, out, MAX(calltree_node(tree, 0)->total, 1), 0, is_time};
	uint64_t starts[DEPTH_MAX + 2] = {0}; /* where each depth's next box goes */
	size_t depth = 0, deepest = 0;
	uint32_t at = 0;

	while ((at = calltree_next(tree, at, !at || is_shown(&graph, at, depth), &depth)))
		deepest = is_shown(&graph, at, depth) ? MAX(deepest, depth) : deepest;
	graph.height = TOP + (deepest + 1) * ROW + MARGIN;
	out_printf(out,
		   "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
		   "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%zu\" viewBox=\"0 0 %d %zu\">\n"
		   "<style>text{font:12px monospace;pointer-events:none}g{cursor:pointer}g:hover "
		   "rect{stroke:#000}.match rect{fill:#c77dff}</style>\n"
		   "<rect width=\"100%%\" height=\"100%%\" fill=\"#fbfaf7\"/>\n"
		   "<text id=\"hint\" y=\"24\" text-anchor=\"end\" fill=\"#666\"/>\n"
		   "<text x=\"%d\" y=\"24\" style=\"font-size:16px\">",
		   WIDTH, graph.height, WIDTH, graph.height, MARGIN);
	out_name(out, AS_XML, title);
	out_printf(out, "</text>\n");
	depth = 0;
	do {
		if (!is_shown(&graph, at, depth))
			continue;
		print_box(&graph, at, starts[depth], depth);
		starts[depth + 1] = starts[depth];
		starts[depth] += calltree_node(tree, at)->total;
	} while ((at = calltree_next(tree, at, is_shown(&graph, at, depth), &depth)));
	out_bytes(out, script, sizeof script - 1);
	out_printf(out, "</svg>\n");
}
