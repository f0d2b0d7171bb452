// Conveniences only: the page works without them.
"use strict";

let afterG = false;

function moveBy(step) {
  const rows = [...document.querySelectorAll("[data-row]")];
  const at = rows.indexOf(document.activeElement.closest("[data-row]"));
  rows[at < 0 ? 0 : at + step]?.focus();
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, select, textarea")) return;
  const tab = afterG && [...document.querySelectorAll("[data-key]")].find((link) => link.dataset.key === event.key);
  afterG = event.key === "g";
  if (tab) tab.click();
  else if (event.key === "j") moveBy(1);
  else if (event.key === "k") moveBy(-1);
  else if (event.key === "/") document.getElementById("look-up")?.focus();
  else return;
  event.preventDefault();
});

// A drawing that is wider or taller than its frame starts at its break.
addEventListener("load", () => {
  const frame = document.querySelector(".drawing");
  const card = frame?.querySelector(".card.its-fate.bad") ?? frame?.querySelector(".card.focus");
  if (!card) return;
  const outer = frame.getBoundingClientRect();
  const inner = card.getBoundingClientRect();
  frame.scrollLeft += inner.left + inner.width / 2 - outer.left - outer.width / 2;
  if (!frame.scrollTop) frame.scrollTop = inner.top - outer.top - outer.height / 2;
});

document.getElementById("keys").hidden = !document.querySelector("[data-key]");
