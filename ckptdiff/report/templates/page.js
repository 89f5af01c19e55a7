"use strict";
const { config, figures } = JSON.parse(document.getElementById("data").textContent);
const CHARACTER_WIDTH = 6.2;
const SYMBOL_WIDTH = 46;

function picker(label, onChange) {
  const select = document.createElement("select");
  select.setAttribute("aria-label", label);
  select.addEventListener("change", onChange);
  return select;
}

// A picker with one choice is shown as a caption.
function offer(select, choices) {
  const chosen = choices.includes(select.value) ? select.value : choices[0];
  select.replaceChildren(...choices.map((choice) => new Option(choice, choice, false, choice === chosen)));
  if (choices.length > 1) return select;
  return Object.assign(document.createElement("span"), { textContent: chosen, className: "caption" });
}

// Vega does not wrap a legend, so give it as many columns as fit.
function fitted(spec, width) {
  const copy = structuredClone(spec);
  for (const layer of copy.layer) {
    for (const channel of Object.values(layer.encoding ?? {})) {
      if (!channel.legend?.columns) continue;
      const longest = Math.max(...channel.scale.domain.map((name) => name.length));
      channel.legend.labelLimit = width - 110;
      channel.legend.columns = Math.max(1, Math.floor((width - 60) / (longest * CHARACTER_WIDTH + SYMBOL_WIDTH)));
    }
  }
  return { ...copy, config, width, autosize: { type: "fit-x", contains: "padding" } };
}

function show(element, panels) {
  const chart = element.querySelector(".chart");
  const groups = picker("tensors", draw);
  const metrics = picker("metric", draw);
  let drawn = Promise.resolve();
  let width = 0;

  function draw(event) {
    const group = offer(groups, [...new Set(panels.map((panel) => panel.group))]);
    const ofGroup = panels.filter((panel) => panel.group === groups.value);
    const metric = offer(metrics, ofGroup.map((panel) => panel.metric));
    const panel = ofGroup.find((each) => each.metric === metrics.value);
    element.querySelector(".pickers").replaceChildren(metric, group);
    event?.target.focus();
    element.querySelector("pre").textContent = panel.sql;
    width = chart.clientWidth;
    element.dataset.state = "drawing";
    drawn = drawn.then(async (previous) => {
      previous?.finalize();
      const result = await vegaEmbed(chart, fitted(panel.spec, width), { actions: false, renderer: "svg" });
      element.dataset.state = "drawn";
      return result;
    });
  }

  draw();
  window.addEventListener("resize", () => chart.clientWidth !== width && draw());
}

document.querySelectorAll("figure").forEach((element, index) => show(element, figures[index]));
