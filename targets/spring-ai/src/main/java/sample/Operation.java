package sample;

/** In lower case, because these names are the values in the tool's schema. */
public enum Operation {
    add, subtract, multiply, divide
}
