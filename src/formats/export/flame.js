// Zoom and search for the flame graph around this script. Names are only ever handled as text.
(() => {
  "use strict";
  const CHARACTER_WIDTH = 7.3;
  const SLACK = 1e-11;
  const HINT = "Click a frame to zoom, / to search, Esc to reset.";
  const page = document.getElementById("flame");
  const graph = document.getElementById("frames");
  const details = document.getElementById("details");
  const matched = document.getElementById("matched");

  // In document order, so each comes before its children and after those to its left.
  const frames = Array.from(graph.querySelectorAll(".frame"), (node) => {
    const [left, width, depth] = node.dataset.box.split(" ").map(Number);
    const [title, kind, rect, label] = node.children;
    const tooltip = title.textContent;
    const name = tooltip.slice(0, tooltip.lastIndexOf(" ("));
    return { node, left, width, depth, rect, label, name, about: `${tooltip}  ${kind.textContent}` };
  });
  const frameOfNode = new Map(frames.map((frame) => [frame.node, frame]));
  let zoomed = frames[0];

  function contains(outer, inner) {
    return outer.depth <= inner.depth && outer.left <= inner.left + SLACK &&
      inner.left + inner.width <= outer.left + outer.width + SLACK;
  }

  function fit(name, pixels) {
    const room = Math.floor((pixels - 6) / CHARACTER_WIDTH);
    if (name.length <= room) return name;
    return room < 3 ? "" : Array.from(name).slice(0, room - 1).join("") + "\u2026";
  }

  function draw() {
    const pixels = 0.98 * page.getBoundingClientRect().width;
    for (const frame of frames) {
      const isInside = contains(zoomed, frame);
      const isAncestor = !isInside && contains(frame, zoomed);
      frame.node.classList.toggle("hidden", !isInside && !isAncestor);
      frame.node.classList.toggle("ancestor", isAncestor);
      if (!isInside && !isAncestor) continue;
      const left = isInside ? (frame.left - zoomed.left) / zoomed.width : 0;
      const width = isInside ? frame.width / zoomed.width : 1;
      frame.rect.setAttribute("x", `${100 * left}%`);
      frame.rect.setAttribute("width", `${100 * width}%`);
      frame.label.setAttribute("x", `${100 * left}%`);
      frame.label.textContent = fit(frame.name, width * pixels);
    }
    reset.disabled = zoomed === frames[0];
  }

  // As typed or as a regular expression, since names such as operator[] are not valid as one.
  function matcher(text) {
    const lower = text.toLowerCase();
    let pattern = null;
    try {
      pattern = /^\[.*\]$/.test(text) ? null : new RegExp(text, "i");
    } catch {
      pattern = null;
    }
    return (name) => name.toLowerCase().includes(lower) || Boolean(pattern?.test(name));
  }

  function highlight() {
    const matches = matcher(search.value);
    let share = 0;
    let countedTo = 0;
    for (const frame of frames) {
      const isMatch = search.value !== "" && frame.depth > 0 && matches(frame.name);
      frame.node.classList.toggle("match", isMatch);
      if (isMatch && frame.left >= countedTo - SLACK) {
        share += frame.width;
        countedTo = frame.left + frame.width;
      }
    }
    graph.classList.toggle("searching", search.value !== "");
    matched.textContent = search.value ? `Matched: ${(100 * share).toFixed(1)}%` : "";
  }

  function zoom(frame) {
    zoomed = frame;
    draw();
  }

  function addControl(parent, tag, properties) {
    const control = document.createElementNS("http://www.w3.org/1999/xhtml", tag);
    return parent.appendChild(Object.assign(control, properties));
  }

  const holder = page.appendChild(document.createElementNS(page.namespaceURI, "foreignObject"));
  for (const [name, value] of Object.entries({ y: 8, width: "99%", height: 34 })) {
    holder.setAttribute(name, value);
  }
  const controls = addControl(holder, "div", { id: "controls" });
  const reset = addControl(controls, "button", { id: "reset", textContent: "Reset zoom" });
  const search = addControl(controls, "input", { id: "search", type: "search", placeholder: "Search" });

  const frameAt = (event) => frameOfNode.get(event.target.closest(".frame"));
  graph.addEventListener("click", (event) => zoom(frameAt(event) ?? zoomed));
  page.addEventListener("mouseover", (event) => {
    details.textContent = frameAt(event)?.about ?? HINT;
  });
  reset.addEventListener("click", () => zoom(frames[0]));
  search.addEventListener("input", highlight);
  window.addEventListener("resize", draw);
  window.addEventListener("keydown", (event) => {
    const asksForSearch = event.key === "/" || (event.key === "f" && (event.ctrlKey || event.metaKey));
    if (asksForSearch && event.target !== search) {
      event.preventDefault();
      search.focus();
    } else if (event.key === "Escape") {
      search.value = "";
      highlight();
      zoom(frames[0]);
    }
  });

  page.setAttribute("width", "100%");
  details.textContent = HINT;
  search.value = new URLSearchParams(location.search).get("s") ?? "";
  draw();
  highlight();
})();
