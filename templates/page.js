// Conveniences only: the page is complete without them.
(() => {
  const all = (selector, within = document) => [...within.querySelectorAll(selector)];
  const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const toolbar = (...tools) => {
    const bar = make("div", { className: "tools" });
    bar.append(...tools);
    return bar;
  };
  const button = (textContent, onclick) => make("button", { type: "button", textContent, onclick });

  // Each row carries its own line for a spreadsheet, with unrounded numbers.
  async function copy(figure, status) {
    const lines = all("tr[data-copy]:not(.filtered)", figure).map((row) => row.dataset.copy);
    try {
      await navigator.clipboard.writeText(lines.join("\n") + "\n");
      status.textContent = `Copied ${lines.length - 1} ${lines.length === 2 ? "row" : "rows"}.`;
    } catch {
      status.textContent = "The browser does not allow copying here.";
    }
  }

  function filter(figure, query, status) {
    const words = query.toLowerCase().split(/\s+/);
    const rows = all("tbody tr[data-copy]", figure);
    for (const row of rows) {
      const text = all("td:first-child, td[class]", row).map((cell) => cell.textContent).join(" ").toLowerCase();
      row.classList.toggle("filtered", !words.every((word) => text.includes(word)));
    }
    for (const body of all("tbody", figure)) {
      body.classList.toggle("filtered", !body.querySelector("tr[data-copy]:not(.filtered)"));
    }
    const shown = rows.filter((row) => !row.classList.contains("filtered")).length;
    status.textContent = shown < rows.length ? `${shown} of ${rows.length} rows` : `${shown} rows`;
  }

  for (const figure of all("figure.table")) {
    const status = make("span", { role: "status" });
    const bar = toolbar(status, button("Copy table", () => copy(figure, status)));
    if (figure.classList.contains("long")) {
      const input = make("input", { type: "search", placeholder: "Filter rows", ariaLabel: "Filter rows" });
      input.oninput = () => filter(figure, input.value, status);
      status.textContent = `${all("tbody tr[data-copy]", figure).length} rows`;
      bar.prepend(input);
      figure.querySelector(".scroll").before(bar);
    } else {
      figure.prepend(bar);
    }
  }

  function download(name, blob) {
    make("a", { href: URL.createObjectURL(blob), download: name }).click();
  }

  function drawing(figure) {
    const svg = figure.querySelector("svg").cloneNode(true);
    const [, , width, height] = svg.getAttribute("viewBox").split(" ");
    svg.setAttribute("width", `${width}pt`);
    svg.setAttribute("height", `${height}pt`);
    return new XMLSerializer().serializeToString(svg);
  }

  async function savePng(figure) {
    const image = make("img", { src: `data:image/svg+xml,${encodeURIComponent(drawing(figure))}` });
    await image.decode();
    const canvas = make("canvas", { width: 3 * image.width, height: 3 * image.height });
    canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
    canvas.toBlob((blob) => download(`${figure.dataset.name}.png`, blob));
  }

  function saveSvg(figure) {
    download(`${figure.dataset.name}.svg`, new Blob([drawing(figure)], { type: "image/svg+xml" }));
  }

  for (const figure of all("figure.chart[data-name]")) {
    figure.append(toolbar(button("Save PNG", () => savePng(figure)), button("Save SVG", () => saveSvg(figure))));
  }

  // A link may lead into a fold, or to a row that a filter hides.
  addEventListener("click", (event) => {
    const link = event.target.closest("a[href^='#']");
    const target = link && document.getElementById(link.getAttribute("href").slice(1));
    target?.closest("details")?.setAttribute("open", "");
    const input = target?.closest("figure")?.querySelector("input");
    if (input?.value) {
      input.value = "";
      input.oninput();
    }
  });

  let closed = [];
  addEventListener("beforeprint", () => {
    closed = all("details:not([open])");
    closed.forEach((fold) => (fold.open = true));
  });
  addEventListener("afterprint", () => closed.forEach((fold) => (fold.open = false)));
})();
