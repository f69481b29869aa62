const isField = (element) => element.matches("input, select");

// Until the next page arrives, a key would act on the answer that is being left.
let isLeaving = false;
addEventListener("beforeunload", () => (isLeaving = true));
addEventListener("pageshow", () => (isLeaving = false));
addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm;
  if (isLeaving || (question && !confirm(question))) event.preventDefault();
  else isLeaving = true;
});

// In a layout without Latin letters, the position of the key counts.
const readKey = ({ key, code }) => (/^[^ -~]$/.test(key) ? code.replace(/^(Key|Digit)/, "") : key).toLowerCase();

function moveFocus(step) {
  const links = [...document.querySelectorAll("#decisions tbody a")];
  const index = links.indexOf(document.activeElement);
  links[index < 0 ? 0 : index + step]?.focus();
}

addEventListener("keydown", (event) => {
  const key = readKey(event);
  if (key === "escape") isLeaving = false; // it stops the navigation
  if (event.ctrlKey || event.metaKey || event.altKey || isLeaving) return;
  if (isField(event.target)) {
    if (key === "escape") event.target.blur();
    if (key === "enter" && event.target.matches("select")) event.target.form.requestSubmit();
  } else if (key === "j" || key === "k") {
    moveFocus(key === "j" ? 1 : -1);
  } else if (!event.repeat) {
    const control = document.querySelector(`[data-key="${CSS.escape(key)}"]`);
    if (!control) return;
    event.preventDefault();
    if (isField(control)) {
      control.focus();
    } else {
      control.click();
      isLeaving ||= control.matches("a");
    }
  }
});

for (const turn of document.querySelectorAll(".turn")) turn.scrollTop = turn.scrollHeight;
for (const context of document.querySelectorAll(".context:has(mark)")) {
  context.scrollTop = context.querySelector("mark").offsetTop - 60;
}

// The server searches one window of decisions for each request, so a rare match takes several.
const continuation = document.querySelector("#continue");
if (continuation) location.replace(continuation.href);

async function fillList(rows) {
  let link;
  while ((link = document.querySelector("a[rel=next]")) && rows.children.length < link.dataset.pageRows) {
    link.textContent = "Searching older decisions…";
    const response = await fetch(link.href).catch(() => null);
    if (!response?.ok) {
      link.textContent = "The search failed. Continue";
      return;
    }
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    rows.append(...page.querySelector("#decisions tbody").children);
    document.querySelector("#status").replaceChildren(...page.querySelector("#status").childNodes);
  }
}

fillList(document.querySelector("#decisions tbody"));
