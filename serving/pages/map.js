// Names come from users' files, so they are added to the page only as text nodes.
const getElement = (id) => document.getElementById(id);

function createElement(tag, ...children) {
  const element = document.createElement(tag);
  element.append(...children);
  return element;
}

const MISSING_COLOUR = "#d5d8dd";

// The models' scripts, which are appended to this one, use the next three constants.
const DIVERGING = ["#8c510a", "#d8b365", "#efe3bd", "#5ab4ac", "#01665e"];
const BUILDINGS = { minzoom: 12, maxzoom: 15, zoom: 15 };
// By model name: { title, colours, breaks, labels, lines(row), minzoom, maxzoom, zoom }.
const MODELS = {};

let releaseOverview;
// This must be read before the map writes its position to the URL.
let hasPosition = Boolean(location.hash);

const map = new maplibregl.Map({
  container: "map",
  hash: true,
  style: {
    version: 8,
    sources: {},
    layers: [{ id: "ground", type: "background", paint: { "background-color": "#f7f7f4" } }],
  },
  transformRequest: (url) => ({ url, headers: getRequestHeaders() }),
});
map.addControl(new maplibregl.NavigationControl()).addControl(new maplibregl.ScaleControl());
const popup = new maplibregl.Popup({ closeOnClick: false });

function getRequestHeaders() {
  const apiKey = getElement("key").value;
  return apiKey ? { Authorization: `Bearer ${apiKey}` } : {};
}

// Fetch a route under /v1, and show the API key field if the response is a 401.
async function fetchJson(path) {
  const response = await fetch(`v1/${path}`, { headers: getRequestHeaders() });
  const body = await response.json();
  const isUnauthorised = response.status === 401;
  getElement("key").hidden = !isUnauthorised;
  if (!response.ok) throw new Error(isUnauthorised ? "An API key is needed." : body.error);
  return body;
}

// A target is named MODEL or MODEL.OUTCOME. The outcome may contain dots.
function parseTarget(target) {
  const [name, ...outcomeParts] = target.split(".");
  return { name, outcome: outcomeParts.join("."), model: MODELS[name] };
}

const getSelectedTarget = () => parseTarget(getElement("layer").value);

async function loadRelease() {
  releaseOverview = await fetchJson("release");
  const targets = Object.keys(releaseOverview.model_versions).filter((target) => parseTarget(target).model);
  if (!targets.length) throw new Error("No model in service has a map layer.");
  const options = targets.map((target) => {
    const { outcome, model } = parseTarget(target);
    return new Option(outcome ? `${model.title}: ${outcome}` : model.title, target);
  });
  getElement("layer").replaceChildren(...options);
  getElement("layer").hidden = false;
  showSelectedTarget();
}

function showSelectedTarget() {
  const { name, outcome, model } = getSelectedTarget();
  const { examples } = releaseOverview.models[name];
  getElement("region").replaceChildren(...examples.map(({ region }, index) => new Option(region, index)));
  getElement("region").hidden = examples.length < 2;
  renderLegend(model);
  if (!hasPosition) jumpToSelectedRegion();
  popup.remove();
  replaceTileLayer(name, outcome, model);
  updateStatus();
}

function renderLegend(model) {
  const entries = model.labels.map((label, index) => {
    const swatch = createElement("i");
    swatch.style.background = model.colours[index] ?? MISSING_COLOUR;
    return createElement("div", swatch, label);
  });
  getElement("legend").replaceChildren(...entries);
}

function replaceTileLayer(name, outcome, model) {
  if (map.getLayer("shapes")) map.removeLayer("shapes").removeSource("tiles");
  const stops = model.breaks.flatMap((value, index) => [value, model.colours[index + 1]]);
  map.addSource("tiles", {
    type: "vector",
    tiles: [`${new URL(`v1/tiles/${name}`, location)}/{z}/{x}/{y}`],
    minzoom: model.minzoom,
    maxzoom: model.maxzoom,
  });
  map.addLayer({
    id: "shapes",
    type: "fill",
    source: "tiles",
    "source-layer": name,
    filter: outcome ? ["==", ["get", "outcome"], outcome] : true,
    paint: {
      "fill-color": ["case", ["has", "value"], ["step", ["get", "value"], model.colours[0], ...stops], MISSING_COLOUR],
      "fill-outline-color": ["interpolate", ["linear"], ["zoom"], 14, "#0000", 17, "#0006"],
    },
  });
}

function jumpToSelectedRegion() {
  const { name, model } = getSelectedTarget();
  const { lon, lat } = releaseOverview.models[name].examples[getElement("region").value];
  map.jumpTo({ center: [lon, lat], zoom: model.zoom });
  hasPosition = true;
}

function updateStatus(event) {
  if (!map.getLayer("shapes")) return;
  let message = event?.type === "idle" ? "Click for an estimate." : "Drawing…";
  if (map.getZoom() < getSelectedTarget().model.minzoom) message = "Zoom in.";
  getElement("note").textContent = `${message} Release ${releaseOverview.release}`;
}

async function showPopup({ lngLat }) {
  const { name, outcome, model } = getSelectedTarget();
  const response = await fetchJson(`point?lon=${lngLat.wrap().lng}&lat=${lngLat.lat}`);
  const row = outcome ? response[name].find((result) => result.outcome === outcome) : response[name];
  if (!row) return popup.remove();
  const [heading, ...details] = [
    ...model.lines(row),
    row.out_of_range && "Unlike the training data",
    row.validation === "transfer" && "Scored only on other regions",
  ].filter(Boolean);
  const lines = [createElement("strong", heading), ...details, createElement("small", row.building_id ?? row.zone_id)];
  const content = createElement("div", ...lines.map((line) => createElement("div", line)));
  popup.setLngLat(lngLat).setDOMContent(content).addTo(map);
}

addEventListener("unhandledrejection", (event) => {
  getElement("note").textContent = event.reason.message;
  event.preventDefault();
});
map.on("load", loadRelease);
map.on("click", showPopup);
map.on("dataloading", updateStatus);
map.on("idle", updateStatus);
getElement("key").onchange = loadRelease;
getElement("layer").onchange = showSelectedTarget;
getElement("region").onchange = jumpToSelectedRegion;
