// Lunr reads the punctuation of `--gpu` or `optimizer::init` as its own operators, and fails. Send it only the words.
const postToSearch = searchWorker.postMessage.bind(searchWorker);
searchWorker.postMessage = ({ query }) => postToSearch({ query: query.replace(/\W+/g, " ").trim() });
