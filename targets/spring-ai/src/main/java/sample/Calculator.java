package sample;

import org.springframework.stereotype.Service;

@Service
public class Calculator {

    public double calculate(double a, double b, Operation operation) {
        if (operation == Operation.divide && b == 0) {
            throw new ArithmeticException("Cannot divide by zero.");
        }
        double result = switch (operation) {
            case add -> a + b;
            case subtract -> a - b;
            case multiply -> a * b;
            case divide -> a / b;
        };
        if (!Double.isFinite(result)) { // JSON cannot carry infinity.
            throw new ArithmeticException("The result is too large.");
        }
        return result;
    }
}
