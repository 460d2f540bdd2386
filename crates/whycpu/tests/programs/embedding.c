// A program with a Python interpreter inside, which it gives its arguments.

int Py_BytesMain(int count, char **words);

int main(int count, char **words) { return Py_BytesMain(count, words); }
