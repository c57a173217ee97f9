// Charts and theme

const root = document.documentElement;
const prefersDark = matchMedia("(prefers-color-scheme: dark)");

function showTheme(dark) {
  root.classList.toggle("dark", dark);
  document.getElementById("theme").textContent = dark ? "Light theme" : "Dark theme";
  const color = getComputedStyle(document.body).color;
  // A mouse drags to zoom, but a finger drags to scroll the page.
  const dragmode = matchMedia("(any-pointer: coarse)").matches ? false : "zoom";
  for (const chart of document.querySelectorAll(".chart")) {
    const { data, layout } = figures[chart.id];
    chart.style.height = `${layout.height}px`;
    const themed = { ...layout, height: undefined, dragmode, font: { ...layout.font, color } };
    Plotly.react(chart, data, themed, { displayModeBar: false, responsive: true, showTips: false });
  }
}

showTheme(prefersDark.matches);
prefersDark.onchange = () => showTheme(prefersDark.matches);
document.getElementById("theme").onclick = () => showTheme(!root.classList.contains("dark"));

// Copy buttons

for (const button of document.querySelectorAll(".command button")) {
  button.onclick = async () => {
    const text = button.previousElementSibling;
    try {
      await navigator.clipboard.writeText(text.textContent);
      button.textContent = "Copied";
    } catch {  // A page served over plain HTTP has no clipboard.
      getSelection().selectAllChildren(text);
      button.textContent = "Selected";
    }
    setTimeout(() => { button.textContent = "Copy"; }, 2000);
  };
}

// The table of trials

function asNumber(text) {
  return text === "" ? NaN : Number(text.replace(/%$/, ""));
}

function compare(a, b) {
  const difference = asNumber(a) - asNumber(b);
  return isNaN(difference) ? a.localeCompare(b) : difference;
}

function sortBy(board, heading) {
  const ascending = heading.ariaSort === "descending";
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = ascending ? "ascending" : "descending";
  const rows = [...board.tBodies[0].rows].map(row => ({ row, text: row.cells[heading.cellIndex].textContent }));
  const filled = rows.filter(({ text }) => text), empty = rows.filter(({ text }) => !text);
  filled.sort((a, b) => ascending ? compare(a.text, b.text) : compare(b.text, a.text));
  board.tBodies[0].append(...[...filled, ...empty].map(({ row }) => row));
}

// A test of a row's cells, from a word to look for or from a condition such as "dropout<0.1".
function rowTest(term, columns) {
  const [, name, sign, wanted] = term.match(/^(\w+)([<>]=?|=)(.+)$/) ?? [];
  const column = columns.indexOf(name);
  if (column < 0) return cells => cells.some(text => text.includes(term));
  return cells => {
    const order = Math.sign(compare(cells[column], wanted));
    return cells[column] !== "" && sign.includes({ "-1": "<", 0: "=", 1: ">" }[order]);
  };
}

function filterBy(board, typed) {
  const texts = row => [...row.cells].map(cell => cell.textContent.toLowerCase());
  const terms = typed.toLowerCase().replace(/\s*([<>=]+)\s*/g, "$1").split(/\s+/).filter(Boolean);
  const tests = terms.map(term => rowTest(term, texts(board.tHead.rows[0])));
  const rows = [...board.tBodies[0].rows];
  for (const row of rows) row.hidden = !tests.every(test => test(texts(row)));
  document.getElementById("shown").textContent = `${rows.filter(row => !row.hidden).length} of ${rows.length}`;
}

const board = document.getElementById("leaderboard");
if (board) {
  for (const heading of board.tHead.rows[0].cells) heading.onclick = () => sortBy(board, heading);
  document.getElementById("filter").oninput = event => filterBy(board, event.target.value);
  filterBy(board, "");
}
