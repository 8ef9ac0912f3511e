// Pages are whole without this. It moves the slider, fetches slow panels and follows output.
"use strict";

const root = document.documentElement;
if (localStorage.theme) root.dataset.theme = localStorage.theme;

async function fill(place, address) {
  const answer = await fetch(address).catch(() => null);
  if (answer?.redirected) return location.reload();
  if (!answer) return false;
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  place.replaceChildren(...(page.querySelector("main") ?? page.body).childNodes);
  return true;
}

function follow(place) {
  const before = place.querySelector("[data-again]");
  if (!before) return;
  setTimeout(async () => {
    if (!document.hidden && getSelection().isCollapsed) {
      const tops = [...place.querySelectorAll("pre")].map(
        (pre) => (pre.scrollHeight - pre.scrollTop - pre.clientHeight < 8 ? 1e9 : pre.scrollTop));
      await fill(place, before.dataset.again);
      place.querySelectorAll("pre").forEach((pre, n) => (pre.scrollTop = tops[n] ?? 1e9));
      const state = place.querySelector("[data-job-state]")?.dataset.jobState;
      if (state && state !== before.dataset.jobState) return location.reload();
    }
    follow(place);
  }, 1000);
}

function slide(form) {
  const { slider, axis, last } = form.elements;
  const moment = document.getElementById("moment");
  let pending;
  const show = () => {
    const text = new Date(slider.value * 1000).toISOString().slice(0, 19).replace("T", " ");
    moment.value = slider.value === last.value ? "Now" : `${text} UTC`;
    slider.ariaValueText = moment.value;
  };
  const go = (delay) => {
    clearTimeout(pending);
    sessionStorage.sliding = document.activeElement === slider ? "yes" : "";
    pending = setTimeout(() => form.submit(), delay);
  };
  slider.ariaValueText = moment.value;
  slider.addEventListener("input", () => (clearTimeout(pending), show()));
  slider.addEventListener("change", () => go(250));
  axis.addEventListener("change", () => slider.value !== last.value && go(0));
  // An arrow moves by a hundredth of the whole, and with Shift by a second.
  slider.addEventListener("keydown", (event) => {
    const sign = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1 }[event.key];
    if (!sign || event.altKey) return;
    event.preventDefault();
    const step = event.shiftKey ? 1 : Math.ceil((slider.max - slider.min) / 100);
    slider.value = Number(slider.value) + sign * step;
    show();
    go(500);
  });
  if (sessionStorage.sliding) slider.focus();
  sessionStorage.sliding = "";
}

function logIn(form) {
  // A link has the token after #, which a browser sends to no server and no log.
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  history.replaceState(null, "", location.pathname + location.search);
  form.elements.token.value = token;
  form.submit();
}

addEventListener("DOMContentLoaded", () => {
  const each = (selector, use) => document.querySelectorAll(selector).forEach(use);
  each("#login", logIn);
  each("#time", slide);
  each("#output", follow);
  each("pre", (pre) => (pre.scrollTop = 1e9));
  each("[data-load]", (place) => fill(place, place.dataset.load));
  each("#tick-all", (all) => all.addEventListener("change", () =>
    each("input[name=job]", (box) => (box.checked = all.checked))));
  each("#theme", (button) => button.addEventListener("click", () => {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    localStorage.theme = root.dataset.theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
  }));
});
