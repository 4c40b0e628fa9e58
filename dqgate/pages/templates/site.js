// The site reads without this. It adds the filters, and warns when a live page has grown old.
const HOUR = 3600e3;

const warning = document.getElementById("old");
if (warning) {
  const warnIfOld = () => {
    const hours = Math.floor((Date.now() - Date.parse(warning.dataset.at)) / HOUR);
    const [count, unit] = hours < 48 ? [hours, "hour"] : [Math.floor(hours / 24), "day"];
    warning.querySelector("b").textContent = new Intl.RelativeTimeFormat("en").format(-count, unit);
    warning.hidden = hours < 1;
  };
  warnIfOld();
  setInterval(warnIfOld, HOUR / 60);
}

const filters = document.getElementById("filters");
if (filters) {
  const rows = [...document.querySelectorAll("#contracts tbody tr")];
  const filter = () => {
    const { text = "", owner, state } = Object.fromEntries(new FormData(filters));
    const words = text.toLowerCase().split(/\s+/);
    for (const row of rows) {
      row.hidden = !(
        words.every((word) => row.dataset.text.toLowerCase().includes(word)) &&
        (!owner || row.dataset.owners.split(" ").includes(owner)) &&
        (!state || row.dataset.state === state)
      );
    }
    const shown = rows.filter((row) => !row.hidden).length;
    document.getElementById("shown").textContent = shown < rows.length ? `${shown} of ${rows.length}` : shown;
    document.getElementById("nothing").hidden = shown > 0;
  };
  filters.hidden = false;
  filters.addEventListener("input", filter);
  filters.addEventListener("submit", (event) => event.preventDefault());
  // A browser fills the form again when someone comes back from a contract's page.
  addEventListener("pageshow", filter);
}

// A chain that is wider than the screen starts at the contract that the page is about.
document.querySelectorAll(".node.here").forEach((node) => {
  const frame = node.closest(".chain");
  const [box, view] = [node, frame].map((element) => element.getBoundingClientRect());
  frame.scrollLeft = box.x + box.width / 2 - (view.x + view.width / 2);
});
