// Submitting before the page has loaded replaces it in the history, so Back doesn't bounce forward again.
const submit = () => document.querySelector("[data-belfry-open]").submit();

// A page that the browser loads on a guess has not been opened yet.
if (document.prerendering) document.addEventListener("prerenderingchange", submit);
else submit();
