package sample.broken;

import org.springframework.context.annotation.Primary;
import org.springframework.context.annotation.Profile;
import org.springframework.stereotype.Service;
import sample.Calculator;
import sample.Operation;

/** Broken at layer 1: it adds when asked to multiply. */
@Service
@Primary
@Profile("wrong-logic")
class WrongLogic extends Calculator {

    @Override
    public double calculate(double a, double b, Operation operation) {
        return super.calculate(a, b, operation == Operation.multiply ? Operation.add : operation);
    }
}
