// Follows Airflow's theme, draws the charts, and opens links in Airflow itself.

const root = document.documentElement;
const airflow = window.frameElement ? window.parent : null;
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

function applyTheme() {
  const isDark = airflow ? airflow.document.documentElement.classList.contains("dark") : systemIsDark.matches;
  root.classList.toggle("dark", isDark);
  drawCharts();
}

function buildChartTemplate() {
  const style = getComputedStyle(root);
  const color = (name) => style.getPropertyValue(`--${name}`);
  const axis = {
    gridcolor: color("line"),
    zeroline: false,
    automargin: true,
    fixedrange: true,
    ticks: "",
    ticklabelstandoff: 6,
    title: { standoff: 10, font: { size: 12 } },
  };
  const colorbar = { thickness: 10, lenmode: "pixels", len: 140, y: 1, yanchor: "top", outlinewidth: 0 };
  return {
    layout: {
      font: { family: style.fontFamily, size: 12, color: color("muted") },
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
      margin: { t: 8, r: 16, b: 8, l: 8 },
      xaxis: axis,
      yaxis: axis,
      showlegend: true,
      legend: { orientation: "h", x: 0, y: 1, yref: "container", yanchor: "top" },
      hoverlabel: { bgcolor: color("card"), bordercolor: color("line"), font: { color: color("text") } },
      barcornerradius: 2,
    },
    data: { heatmap: [{ textfont: { size: 11, color: color("text") }, colorbar }] },
  };
}

// A chart holds one figure, or one for each metric.
function drawCharts() {
  if (!window.Plotly) return;
  const metric = document.getElementById("metric")?.value;
  for (const chart of document.querySelectorAll(".chart")) {
    const figures = JSON.parse(chart.dataset.figures);
    const { data, layout } = figures[metric] ?? figures;
    Plotly.react(chart, data, { ...layout, template: buildChartTemplate() }, { displayModeBar: false, responsive: true });
  }
}

// The report carries the chart library compressed, at a third of its size.
async function loadCompressedLibrary(element) {
  const bytes = Uint8Array.from(atob(element.textContent), (character) => character.charCodeAt(0));
  const script = document.createElement("script");
  script.nonce = element.nonce;
  script.text = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
  document.head.append(script);
}

// The page is in a frame, and a run belongs in the whole window, so the link goes to Airflow's router.
function openInAirflow(event) {
  const link = event.target.closest("a.run");
  if (!link || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  window.stop(); // otherwise Airflow navigates back when the frame finishes loading
  airflow.history.pushState(null, "", link.href);
  airflow.dispatchEvent(new PopStateEvent("popstate"));
}

applyTheme();
systemIsDark.addEventListener("change", applyTheme);
if (airflow) {
  new MutationObserver(applyTheme).observe(airflow.document.documentElement, { attributeFilter: ["class"] });
  addEventListener("click", openInAirflow);
}
addEventListener("DOMContentLoaded", async () => {
  const element = document.getElementById("compressed-library");
  if (element) await loadCompressedLibrary(element);
  document.getElementById("metric")?.addEventListener("change", drawCharts);
  drawCharts();
});
