const box = document.getElementById("search"), shown = document.getElementById("shown");
const cards = [...document.querySelectorAll(".searchable article")];
const texts = cards.map((card) => card.textContent.toLowerCase());
box.parentElement.hidden = false;
box.addEventListener("input", () => {
  const words = box.value.toLowerCase().split(/\s+/);
  cards.forEach((card, index) => { card.hidden = !words.every((word) => texts[index].includes(word)); });
  shown.textContent = `${cards.filter((card) => !card.hidden).length} of ${cards.length}`;
});
