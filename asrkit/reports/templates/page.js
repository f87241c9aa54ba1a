const tabs = document.querySelectorAll("nav button");
for (const tab of tabs) {
  tab.onclick = () => tabs.forEach((other) => {
    other.setAttribute("aria-pressed", other === tab);
    document.getElementById(other.getAttribute("aria-controls")).hidden = other !== tab;
  });
}

// A row as it was said and as it was recognised, so that a phrase is found across an error.
function searchable(row) {
  const without = (tag) => [...row.cells].map((cell) => {
    const copy = cell.cloneNode(true);
    copy.querySelectorAll(tag).forEach((node) => node.remove());
    return copy.textContent;
  }).join(" ");
  return row.searchText ??= `${without("ins")} ${without("del")}`.replace(/\s+/g, " ").toLowerCase();
}

for (const table of document.querySelectorAll("table[data-step]")) {
  const box = table.parentElement.parentElement, body = table.tBodies[0], rows = [...body.rows];
  const search = box.querySelector("input"), more = box.querySelector(".more button");
  let limit = Number(table.dataset.step);

  const show = () => {
    const query = search?.value.trim().normalize().toLowerCase();
    const found = query ? rows.filter((row) => searchable(row).includes(query)) : rows;
    body.replaceChildren(...found.slice(0, limit));
    more.hidden = found.length <= limit;
    box.querySelector("output").value = query || !more.hidden ? `${body.rows.length} of ${found.length}` : "";
  };

  const headers = [...table.tHead.rows[0].cells];
  const collator = new Intl.Collator(undefined, { numeric: true });
  headers.forEach((header, column) => header.onclick = () => {
    const numeric = header.className === "n";
    const descending = header.ariaSort ? header.ariaSort === "ascending" : numeric;
    headers.forEach((other) => other.ariaSort = null);
    header.ariaSort = descending ? "descending" : "ascending";
    const order = numeric ? (a, b) => a - b : collator.compare;
    rows.sort((a, b) => (descending ? -1 : 1) * order(a.cells[column].textContent, b.cells[column].textContent));
    show();
  });
  more.onclick = () => { limit *= 4; show(); };
  search?.addEventListener("input", show);
  show();
}
